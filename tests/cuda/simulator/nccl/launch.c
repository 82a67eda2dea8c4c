/* NCCL's kernels in their streams, and how the calls of different ranks find each other. */
#include "tests/cuda/simulator/nccl/communicator.h"

#include <stdlib.h>
#include <string.h>

static bool is_collective(sim_nccl_kind kind) {
    return kind < SIM_NCCL_SEND;
}

/* The kernel that the rank is in, or NULL. */
static sim_launch *running_launch(ncclComm_t communicator) {
    sim_launch *launch = communicator->first;
    return launch && launch->start->done && !sim_is_silent(communicator) ? launch : NULL;
}

static sim_call *next_collective(ncclComm_t communicator) {
    sim_launch *launch = running_launch(communicator);
    for (size_t i = 0; launch && i < launch->count; i++) {
        if (!launch->calls[i].done && is_collective(launch->calls[i].kind)) {
            return &launch->calls[i];
        }
    }
    return NULL;
}

static sim_call *next_receive(ncclComm_t communicator, int sender) {
    sim_launch *launch = running_launch(communicator);
    for (size_t i = 0; launch && i < launch->count; i++) {
        sim_call *call = &launch->calls[i];
        if (!call->done && call->kind == SIM_NCCL_RECEIVE && call->peer == sender) {
            return call;
        }
    }
    return NULL;
}

static bool match_collective(const sim_clique *clique) {
    sim_call *calls[SIM_MAX_DEVICES];
    for (int i = 0; i < clique->size; i++) {
        calls[i] = next_collective(clique->ranks[i]);
        if (!calls[i]) {
            return false;
        }
    }
    sim_run_collective(calls, clique->size);
    return true;
}

static void match_calls(ncclComm_t communicator) {
    sim_launch *launch = running_launch(communicator);
    if (!launch) {
        return;
    }
    while (match_collective(communicator->clique)) {
    }
    for (size_t i = 0; i < launch->count; i++) {
        sim_call *send = &launch->calls[i];
        if (!send->done && send->kind == SIM_NCCL_SEND) {
            ncclComm_t peer = communicator->clique->ranks[send->peer];
            sim_call *receive = next_receive(peer, communicator->rank);
            if (receive) {
                sim_run_pair(send, receive);
            }
        }
    }
}

static bool is_finished(const sim_launch *launch) {
    for (size_t i = 0; i < launch->count; i++) {
        if (!launch->calls[i].done) {
            return false;
        }
    }
    return true;
}

static void retire_first(ncclComm_t communicator) {
    sim_launch *launch = communicator->first;
    communicator->first = launch->next;
    if (!launch->next) {
        communicator->last = NULL;
    }
    launch->end->operation.meet_peers = NULL;
    sim_run_alone(launch->end);
    sim_hold(&launch->start, NULL);
    sim_hold(&launch->end, NULL);
    free(launch);
    sim_wake();
}

/* It goes through all communicators, since a stream can make one wait for another. */
static bool meet_peers(void) {
    for (ncclComm_t each = sim_live_communicators; each; each = each->next_live) {
        if (each->first) {
            sim_run_alone(each->first->start);
        }
    }
    for (ncclComm_t each = sim_live_communicators; each; each = each->next_live) {
        match_calls(each);
    }
    sim_close_memory();
    bool unblocked = false;
    for (ncclComm_t each = sim_live_communicators; each; each = each->next_live) {
        if (each->first && is_finished(each->first)) {
            retire_first(each);
            unblocked = true;
        }
    }
    return unblocked;
}

void sim_abandon_launches(ncclComm_t communicator) {
    while (communicator->first) {
        retire_first(communicator);
    }
}

static bool ask_to_connect(ncclComm_t communicator, const sim_call *call) {
    unsigned all = (1u << communicator->clique->size) - 1;
    unsigned peers = is_collective(call->kind) ? all : 1u << call->peer;
    bool is_new = peers & ~communicator->connections[call->kind];
    communicator->connections[call->kind] |= peers;
    return is_new;
}

bool sim_is_connected(ncclComm_t communicator) {
    for (sim_nccl_kind kind = 0; kind < SIM_NCCL_KIND_COUNT; kind++) {
        sim_nccl_kind answer = is_collective(kind)     ? kind
                               : kind == SIM_NCCL_SEND ? SIM_NCCL_RECEIVE
                                                       : SIM_NCCL_SEND;
        for (int i = 0; i < communicator->clique->size; i++) {
            ncclComm_t peer = communicator->clique->ranks[i];
            if ((communicator->connections[kind] >> i & 1) &&
                !(peer->connections[answer] >> communicator->rank & 1)) {
                return false;
            }
        }
    }
    return true;
}

bool sim_launch_calls(ncclComm_t communicator, CUstream stream, const sim_call *calls,
                      size_t count) {
    sim_launch *launch = sim_zeroed(sizeof *launch + count * sizeof *calls);
    launch->count = count;
    memcpy(launch->calls, calls, count * sizeof *calls);
    bool connects = false;
    for (size_t i = 0; i < count; i++) {
        sim_count.nccl_calls[calls[i].kind]++;
        sim_count.nccl_sent_bytes[calls[i].kind] += calls[i].input.range.size;
        connects |= ask_to_connect(communicator, &calls[i]);
    }
    static const sim_operation start, end = {.meet_peers = meet_peers};
    sim_launch *previous = communicator->last;
    sim_hold(&launch->start, sim_queue(&start, stream->last, previous ? previous->end : NULL));
    sim_hold(&launch->end, sim_queue(&end, launch->start, NULL));
    *(previous ? &previous->next : &communicator->first) = launch;
    communicator->last = launch;
    sim_advance(stream, launch->end);
    sim_wake();
    return connects;
}
