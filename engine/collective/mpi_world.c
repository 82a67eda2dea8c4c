/* MPI wants every process to make its communicators in one order, but the sessions of a server join
 * in any, or not at all. So rank 0 announces the name of each copy that it starts. The others start
 * theirs in the order of the announcements, and keep each until a session asks for its name. */
#include "engine/collective/mpi_world.h"

#include "base/module.h"

#include <stdlib.h>
#include <string.h>

typedef struct copy {
    TAILQ_ENTRY(copy) link;
    uint8_t name[RP_MPI_NAME_BYTES];
    bool is_claimed;
    rp_mpi_handle ranks;
    rp_mpi_handle request;
    rp_mpi_handle announcements[]; /* rank 0's requests */
} copy;

const rp_mpi_module *rp_mpi;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for starting, and for the copies */
static rp_mpi_start world;
static rp_status start_failure;
static TAILQ_HEAD(, copy) copies = TAILQ_HEAD_INITIALIZER(copies);

/* Calls share it, and the end of the process takes it from the threads that still poll. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static bool has_ended;
static atomic_bool has_met_silence;

bool rp_mpi_enter(void) {
    pthread_rwlock_rdlock(&gate);
    if (has_ended) {
        pthread_rwlock_unlock(&gate);
        return false;
    }
    return true;
}

rp_status rp_mpi_leave(int code) {
    rp_mpi_error error;
    if (code != 0) {
        rp_mpi->describe(code, &error);
    }
    pthread_rwlock_unlock(&gate);
    return code == 0 ? RP_OK : rp_fail(RP_UNAVAILABLE, "MPI: %s", error.text);
}

rp_status rp_mpi_has_ended(void) {
    return rp_fail(RP_UNAVAILABLE, "MPI has ended, with the process");
}

rp_status rp_mpi_note_silence(rp_status status) {
    has_met_silence |= rp_status_code(status) == RP_TIMED_OUT;
    return status;
}

/* Finalising waits for every rank. A process that exits without it makes mpirun end the job. */
static void end(int exit_code, void *unused) {
    (void)unused;
    if (exit_code == 0 && !has_met_silence) {
        pthread_rwlock_wrlock(&gate);
        has_ended = true;
        rp_mpi->finish();
        pthread_rwlock_unlock(&gate);
    }
}

bool rp_mpi_has_launched_us(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_SIZE");
}

static rp_status start(void) {
    if (!rp_mpi_has_launched_us()) {
        return rp_fail(RP_UNSUPPORTED, "ranks on MPI must be started by mpirun");
    }
    const void *entries = NULL;
    RP_TRY(
        rp_status_prefix(rp_module_load("mpi", RP_MPI_MODULE_SYMBOL, &entries),
                         "mpirun has started this process, but Reprise's MPI module is not there"));
    const rp_mpi_module *module = entries;
    if (strcmp(module->version, rp_version()) != 0) {
        return rp_fail(RP_UNSUPPORTED, "the MPI module belongs to release %s", module->version);
    }
    rp_mpi = module;
    RP_TRY(RP_MPI(start, &world));
    if (world.is_ours) {
        on_exit(end, NULL);
    }
    return world.has_threads
               ? RP_OK
               : rp_fail(RP_UNSUPPORTED, "MPI was not started with MPI_THREAD_MULTIPLE");
}

rp_status rp_mpi_world(int *out_rank, int *out_size) {
    pthread_mutex_lock(&lock);
    start_failure = rp_mpi || start_failure ? start_failure : start();
    rp_status status = rp_status_copy(start_failure);
    *out_rank = world.rank;
    *out_size = world.size;
    pthread_mutex_unlock(&lock);
    return status;
}

/* A copy is listed before MPI learns its address, and stays so unless it is finished. */
static rp_status add_copy(int announcements, copy **out_copy) {
    *out_copy = calloc(1, sizeof(copy) + (size_t)announcements * sizeof(rp_mpi_handle));
    if (!*out_copy) {
        return rp_out_of_memory();
    }
    TAILQ_INSERT_TAIL(&copies, *out_copy, link);
    return RP_OK;
}

static rp_status announce(const uint8_t *name) {
    copy *c = NULL;
    RP_TRY(add_copy(world.size, &c));
    memcpy(c->name, name, sizeof c->name);
    for (int rank = 1; rank < world.size; rank++) {
        RP_TRY(
            RP_MPI(send, world.world, rank, 0, c->name, sizeof c->name, &c->announcements[rank]));
    }
    return RP_MPI(duplicate, world.world, &c->ranks, &c->request);
}

static rp_status await(rp_mpi_handle *request, rp_patience *patience) {
    for (int done = 0;;) {
        RP_TRY(RP_MPI(test, request, &done));
        if (done) {
            return RP_OK;
        }
        RP_TRY(rp_patience_pause(patience, -1));
    }
}

static rp_status follow_announcements(rp_patience *patience) {
    for (rp_mpi_arrival arrival = {0};;) {
        RP_TRY(RP_MPI(probe, world.world, &arrival));
        if (!arrival.found) {
            return RP_OK;
        }
        if (arrival.size != RP_MPI_NAME_BYTES) {
            return rp_fail(RP_PROTOCOL_ERROR, "rank 0 runs another release of Reprise");
        }
        copy *c = NULL;
        RP_TRY(add_copy(0, &c));
        RP_TRY(RP_MPI(receive, &arrival, c->name, &c->request));
        RP_TRY(await(&c->request, patience));
        RP_TRY(RP_MPI(duplicate, world.world, &c->ranks, &c->request));
    }
}

/* Leaves `*out_copy` NULL if rank 0 has not announced it yet. */
static rp_status claim(const uint8_t *name, rp_patience *patience, copy **out_copy) {
    pthread_mutex_lock(&lock);
    rp_status status = world.rank == 0 ? announce(name) : follow_announcements(patience);
    copy *c = status ? NULL : TAILQ_FIRST(&copies);
    while (c && (c->is_claimed || memcmp(c->name, name, sizeof c->name) != 0)) {
        c = TAILQ_NEXT(c, link);
    }
    if (c) {
        c->is_claimed = true;
    }
    pthread_mutex_unlock(&lock);
    *out_copy = c;
    return status;
}

rp_status rp_mpi_copy_world(const uint8_t name[RP_MPI_NAME_BYTES], rp_patience *patience,
                            rp_mpi_handle *out_ranks) {
    copy *c = NULL;
    while (!c) {
        RP_TRY(claim(name, patience, &c));
        RP_TRY(c ? RP_OK : rp_patience_pause(patience, 0));
    }
    RP_TRY(await(&c->request, patience));
    for (int rank = 1; world.rank == 0 && rank < world.size; rank++) {
        RP_TRY(await(&c->announcements[rank], patience));
    }
    *out_ranks = c->ranks;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&copies, c, link);
    pthread_mutex_unlock(&lock);
    free(c);
    return RP_OK;
}
