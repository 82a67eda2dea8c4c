/* The life of a communicator, and its errors. */
#include "tests/cuda/simulator/nccl/communicator.h"

#include "base/clock.h"

#include <string.h>

const sim_kind sim_communicator_kind = {"a communicator", sizeof(struct ncclComm),
                                        .outlives_context = true};
ncclComm_t sim_live_communicators;

static sim_clique **cliques;
static size_t clique_count;
static int64_t first_id_at; /* tells this process's ids from another's */
static const char *last_error = "";

ncclResult_t ncclGetVersion(int *version) {
    if (!version) {
        return ncclInvalidArgument;
    }
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    static const char *const texts[] = {
        [ncclSuccess] = "no error",
        [ncclUnhandledCudaError] = "unhandled cuda error",
        [ncclSystemError] = "unhandled system error",
        [ncclInternalError] = "internal error",
        [ncclInvalidArgument] = "invalid argument",
        [ncclInvalidUsage] = "invalid usage",
        [ncclRemoteError] = "remote process exited or there was a network error",
        [ncclInProgress] = "NCCL operation in progress",
    };
    return (size_t)result < SIM_LENGTH(texts) ? texts[result] : "unknown result code";
}

/* Of the whole process, whatever the communicator. */
const char *ncclGetLastError(ncclComm_t comm) {
    SIM_LOCK();
    (void)comm;
    return last_error;
}

ncclResult_t sim_refuse(ncclComm_t communicator, ncclResult_t error, const char *reason) {
    last_error = reason;
    if (communicator) {
        communicator->error = error;
    }
    return error;
}

static ncclResult_t error_of(ncclComm_t communicator) {
    CUcontext context = communicator->object.context;
    if (!communicator->error && context->nccl.error_count != communicator->errors_before) {
        sim_refuse(communicator, context->nccl.error, "a test injected an error");
    }
    return communicator->error;
}

bool sim_is_silent(ncclComm_t communicator) {
    CUcontext context = communicator->object.context;
    return context->nccl.frozen || context->error || error_of(communicator);
}

static ncclResult_t check_settled(ncclComm_t communicator) {
    SIM_NCCL_TRY(error_of(communicator));
    if (communicator->phase != SIM_READY && communicator->phase != SIM_FINALIZED) {
        return sim_refuse(communicator, ncclInvalidArgument,
                          "the communicator was used while a call was in progress");
    }
    return ncclSuccess;
}

ncclResult_t sim_check_ready(ncclComm_t communicator) {
    SIM_NCCL_TRY(check_settled(communicator));
    if (communicator->phase == SIM_FINALIZED) {
        return sim_refuse(communicator, ncclInvalidArgument, "the communicator is finalized");
    }
    if (communicator->object.context->error) {
        return sim_refuse(communicator, ncclUnhandledCudaError, "the device has a sticky error");
    }
    return ncclSuccess;
}

ncclResult_t sim_begin_phase(ncclComm_t communicator, sim_phase phase) {
    communicator->phase = phase;
    communicator->polled = false;
    sim_wake();
    return ncclInProgress;
}

static void expect_no_group(void) {
    if (sim_is_in_group()) {
        sim_violation("making or ending a communicator inside a group is not simulated");
    }
}

/* Every byte matters. */
static ncclUniqueId id_of(uint64_t index) {
    uint64_t words[sizeof(ncclUniqueId) / sizeof(uint64_t)] = {index};
    for (size_t i = 1; i < SIM_LENGTH(words); i++) {
        words[i] = (first_id_at + i) * UINT64_C(0x9e3779b97f4a7c15);
    }
    ncclUniqueId id;
    memcpy(&id, words, sizeof id);
    return id;
}

static sim_clique *clique_of(const ncclUniqueId *id) {
    uint64_t index;
    memcpy(&index, id, sizeof index);
    ncclUniqueId expected = id_of(index);
    return index < clique_count && memcmp(id, &expected, sizeof *id) == 0 ? cliques[index] : NULL;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    SIM_LOCK();
    if (!uniqueId) {
        return sim_refuse(NULL, ncclInvalidArgument, "there is no room for the id");
    }
    if (clique_count == 0) {
        first_id_at = rp_now_ns();
    }
    cliques = sim_resize(cliques, (clique_count + 1) * sizeof *cliques);
    cliques[clique_count] = sim_zeroed(sizeof(sim_clique));
    *uniqueId = id_of(clique_count++);
    return ncclSuccess;
}

static ncclComm_t join(sim_clique *clique, int size, int rank) {
    if (!clique->ranks) {
        clique->size = size;
        clique->ranks = sim_zeroed(size * sizeof *clique->ranks);
    }
    if (clique->size != size) {
        sim_violation("ranks disagree on their number: %d and %d", clique->size, size);
    }
    if (clique->ranks[rank]) {
        sim_violation("rank %d of a unique id was initialized twice", rank);
    }
    ncclComm_t communicator = sim_create(&sim_communicator_kind);
    communicator->clique = clique;
    communicator->rank = rank;
    communicator->errors_before = sim_current()->nccl.error_count;
    communicator->next_live = sim_live_communicators;
    sim_live_communicators = communicator;
    clique->ranks[rank] = communicator;
    clique->joined++;
    return communicator;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
    SIM_LOCK();
    expect_no_group();
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (config && (config->magic != initial.magic || config->size != initial.size)) {
        return sim_refuse(NULL, ncclInvalidArgument, "the configuration was not initialized");
    }
    if (!config || config->blocking != 0) {
        sim_violation("blocking communicators are not simulated");
    }
    if (!comm || rank < 0 || rank >= nranks) {
        return sim_refuse(NULL, ncclInvalidArgument, "an invalid rank or communicator");
    }
    if (sim_check_context() != CUDA_SUCCESS) {
        return sim_refuse(NULL, ncclUnhandledCudaError, "no working context is current");
    }
    sim_clique *clique = clique_of(&commId);
    if (!clique) {
        return sim_refuse(NULL, ncclSystemError, "nothing answers to the unique id");
    }
    *comm = join(clique, nranks, rank);
    return sim_begin_phase(*comm, SIM_INITIALIZING);
}

/* Whether every rank is there, has come as far as `phase`, and is not silent. */
static bool all_reached(const sim_clique *clique, sim_phase phase) {
    bool reached = clique->joined == clique->size;
    for (int i = 0; reached && i < clique->size; i++) {
        ncclComm_t rank = clique->ranks[i];
        reached = rank->phase >= phase && !rank->object.context->nccl.frozen;
    }
    return reached;
}

static bool shares_a_device(const sim_clique *clique) {
    for (int i = 0; i < clique->size; i++) {
        for (int j = 0; j < i; j++) {
            if (clique->ranks[i]->object.context == clique->ranks[j]->object.context) {
                return true;
            }
        }
    }
    return false;
}

static bool is_quiescent(ncclComm_t communicator) {
    return (!communicator->last || sim_try(communicator->last->end)) &&
           all_reached(communicator->clique, SIM_FINALIZING);
}

static void end_phase_if_due(ncclComm_t communicator) {
    sim_phase phase = communicator->phase;
    if (phase == SIM_INITIALIZING && all_reached(communicator->clique, SIM_INITIALIZING)) {
        communicator->phase = SIM_READY;
        if (shares_a_device(communicator->clique)) {
            sim_refuse(communicator, ncclInvalidUsage, "Duplicate GPU detected");
        }
    } else if (phase == SIM_LAUNCHING && sim_is_connected(communicator)) {
        communicator->phase = SIM_READY;
    } else if (phase == SIM_FINALIZING && is_quiescent(communicator)) {
        communicator->phase = SIM_FINALIZED;
    }
}

static void give_stream_back(ncclComm_t communicator) {
    if (communicator->stream) {
        communicator->stream->object.off_limits = NULL;
        communicator->stream = NULL;
    }
}

/* A phase never ends at the first question. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    SIM_LOCK();
    if (!comm || !asyncError) {
        return sim_refuse(NULL, ncclInvalidArgument, "a null argument");
    }
    sim_expect(comm, &sim_communicator_kind);
    if (comm->polled && !error_of(comm)) {
        end_phase_if_due(comm);
    }
    comm->polled = true;
    *asyncError = error_of(comm);
    if (!*asyncError && comm->phase != SIM_READY && comm->phase != SIM_FINALIZED) {
        *asyncError = ncclInProgress;
    } else {
        give_stream_back(comm);
    }
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    SIM_LOCK();
    expect_no_group();
    if (!comm) {
        return ncclSuccess;
    }
    sim_expect(comm, &sim_communicator_kind);
    SIM_NCCL_TRY(sim_check_ready(comm));
    return sim_begin_phase(comm, SIM_FINALIZING);
}

static void destroy(ncclComm_t communicator) {
    give_stream_back(communicator);
    sim_abandon_launches(communicator);
    ncclComm_t *link = &sim_live_communicators;
    while (*link != communicator) {
        link = &(*link)->next_live;
    }
    *link = communicator->next_live;
    sim_destroy(&communicator->object);
}

/* It blocks to finalize what is not finalized. It does not free a communicator with an error. */
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    SIM_LOCK();
    expect_no_group();
    if (!comm) {
        return ncclSuccess;
    }
    sim_expect(comm, &sim_communicator_kind);
    SIM_NCCL_TRY(check_settled(comm));
    if (comm->phase != SIM_FINALIZED) {
        sim_begin_phase(comm, SIM_FINALIZING);
        comm->object.off_limits = "that another thread is destroying";
        while (!is_quiescent(comm)) {
            sim_sleep();
        }
    }
    destroy(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    SIM_LOCK();
    expect_no_group();
    if (comm) {
        sim_expect(comm, &sim_communicator_kind);
        sim_count.nccl_aborts++;
        destroy(comm);
    }
    return ncclSuccess;
}
