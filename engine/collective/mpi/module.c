/* The only file that knows which MPI this is. */
#include "engine/collective/mpi_module.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(MPI_Comm) <= sizeof(rp_mpi_handle), "a handle is a pointer or an int");

#define COMMUNICATOR(handle) (*(MPI_Comm *)&(handle))
#define REQUEST(handle) ((MPI_Request *)(handle))

#define MPI_TRY(call)                                                                              \
    do {                                                                                           \
        int code = (call);                                                                         \
        if (code != MPI_SUCCESS) {                                                                 \
            return code;                                                                           \
        }                                                                                          \
    } while (0)

static int start(rp_mpi_start *out) {
    int started = 0;
    int level = 0;
    MPI_TRY(MPI_Initialized(&started));
    MPI_TRY(started ? MPI_Query_thread(&level)
                    : MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level));
    out->is_ours = !started;
    out->has_threads = level == MPI_THREAD_MULTIPLE;
    MPI_TRY(MPI_Comm_dup(MPI_COMM_WORLD, &COMMUNICATOR(out->world)));
    MPI_TRY(MPI_Comm_set_errhandler(COMMUNICATOR(out->world), MPI_ERRORS_RETURN));
    MPI_TRY(MPI_Comm_rank(COMMUNICATOR(out->world), &out->rank));
    return MPI_Comm_size(COMMUNICATOR(out->world), &out->size);
}

static int finish(void) {
    int finished = 0;
    MPI_TRY(MPI_Finalized(&finished));
    return finished ? MPI_SUCCESS : MPI_Finalize();
}

static void describe(int code, rp_mpi_error *out_error) {
    char text[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, text, &(int){0});
    snprintf(out_error->text, sizeof out_error->text, "%.500s", text);
}

static int duplicate(rp_mpi_handle ranks, rp_mpi_handle *out_copy, rp_mpi_handle *out_request) {
    return MPI_Comm_idup(COMMUNICATOR(ranks), &COMMUNICATOR(*out_copy), REQUEST(out_request));
}

static int split(rp_mpi_handle ranks, int colour, int key, rp_mpi_handle *out_part) {
    return MPI_Comm_split(COMMUNICATOR(ranks), colour == RP_NO_COLOUR ? MPI_UNDEFINED : colour, key,
                          &COMMUNICATOR(*out_part));
}

static int release(rp_mpi_handle *ranks) {
    return MPI_Comm_free(&COMMUNICATOR(*ranks));
}

static MPI_Datatype type_of(rp_dtype dtype) {
    switch (dtype) {
    case RP_F32:
        return MPI_FLOAT;
    case RP_F64:
        return MPI_DOUBLE;
    default:
        return (MPI_Datatype[]){MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T,
                                MPI_UINT64_T}[__builtin_ctzl(rp_dtype_size(dtype))];
    }
}

static int transfer(rp_mpi_handle handle, int own_rank, const rp_transfer *t,
                    rp_mpi_handle *out_request) {
    MPI_Comm ranks = COMMUNICATOR(handle);
    MPI_Request *request = REQUEST(out_request);
    MPI_Datatype type = type_of(t->dtype);
    int count = (int)t->count;
    const void *from = t->sent;
    void *to = t->received;
    switch (t->kind) {
    case RP_ALL_REDUCE:
        return MPI_Iallreduce(from, to, count, type, MPI_SUM, ranks, request);
    case RP_REDUCE:
        return MPI_Ireduce(from, to, count, type, MPI_SUM, t->root, ranks, request);
    case RP_REDUCE_SCATTER:
        return MPI_Ireduce_scatter_block(from, to, count, type, MPI_SUM, ranks, request);
    case RP_BROADCAST:
        if (own_rank == t->root) {
            memcpy(to, from, rp_piece_bytes(t));
        }
        return MPI_Ibcast(to, count, type, t->root, ranks, request);
    case RP_ALL_GATHER:
        from = from == t->received + rp_piece_bytes(t) * (size_t)own_rank ? MPI_IN_PLACE : from;
        return MPI_Iallgather(from, count, type, to, count, type, ranks, request);
    case RP_ALL_TO_ALL:
        return MPI_Ialltoall(from, count, type, to, count, type, ranks, request);
    case RP_GATHER:
        return MPI_Igather(from, count, type, to, count, type, t->root, ranks, request);
    case RP_SCATTER:
        return MPI_Iscatter(from, count, type, to, count, type, t->root, ranks, request);
    default:
        return MPI_ERR_OP;
    }
}

static int send_bytes(rp_mpi_handle ranks, int to, int tag, const void *data, int size,
                      rp_mpi_handle *out_request) {
    return MPI_Isend(data, size, MPI_BYTE, to, tag, COMMUNICATOR(ranks), REQUEST(out_request));
}

static int probe(rp_mpi_handle ranks, rp_mpi_arrival *out) {
    MPI_Status status;
    MPI_TRY(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, COMMUNICATOR(ranks), &out->found,
                        (MPI_Message *)&out->message, &status));
    if (!out->found) {
        return MPI_SUCCESS;
    }
    out->source = status.MPI_SOURCE;
    out->tag = status.MPI_TAG;
    return MPI_Get_count(&status, MPI_BYTE, &out->size);
}

static int receive(rp_mpi_arrival *arrival, void *data, rp_mpi_handle *out_request) {
    return MPI_Imrecv(data, arrival->size, MPI_BYTE, (MPI_Message *)&arrival->message,
                      REQUEST(out_request));
}

static int test(rp_mpi_handle *request, int *out_done) {
    return MPI_Test(REQUEST(request), out_done, MPI_STATUS_IGNORE);
}

__attribute__((visibility("default"))) const rp_mpi_module rp_mpi_entries = {
    .version = RP_VERSION,
    .start = start,
    .finish = finish,
    .describe = describe,
    .duplicate = duplicate,
    .split = split,
    .release = release,
    .transfer = transfer,
    .send = send_bytes,
    .probe = probe,
    .receive = receive,
    .test = test,
};
