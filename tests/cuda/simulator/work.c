/* Queued work: a graph of dependencies, of which a wait runs no more than it must. */
#include "tests/cuda/simulator/driver.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static sim_work *newest_pending;
static const sim_work *running;
static uint64_t last_serial;
static int64_t busy_ns;

void sim_hold(sim_work **holder, sim_work *work) {
    sim_work *previous = *holder;
    *holder = work;
    if (work) {
        work->references++;
    }
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): pending work has a reference of its own
    if (previous && --previous->references == 0) {
        free(previous);
    }
}

static bool is_pending(const sim_work *work) {
    return work && !work->done;
}

/* Goes back through the pending work and marks what `work` depends on, until it meets the last
 * user of the same workspace. */
static void check_workspace(sim_work *work) {
    work->visit = work->serial;
    for (sim_work *other = work; other; other = other->older) {
        bool is_before = other->visit == work->serial;
        if (other != work && sim_overlap(other->operation.workspace, work->operation.workspace)) {
            if (!is_before) {
                sim_violation("two GEMMs that may run at once share a workspace");
            }
            return;
        }
        for (int i = 0; is_before && i < 2; i++) {
            if (other->after[i]) {
                other->after[i]->visit = work->serial;
            }
        }
    }
}

sim_work *sim_queue(const sim_operation *operation, sim_work *first, sim_work *second) {
    for (size_t i = 0; i < SIM_LENGTH(operation->uses); i++) {
        if (operation->uses[i] && operation->uses[i]->destroyed) {
            sim_violation("a graph uses %s that was destroyed", operation->uses[i]->kind->name);
        }
    }
    for (size_t i = 0; i < SIM_LENGTH(operation->counts) && operation->counts[i].counter; i++) {
        *operation->counts[i].counter += operation->counts[i].amount;
    }
    sim_work *work = sim_zeroed(sizeof *work);
    work->operation = *operation;
    work->context = sim_current();
    work->serial = ++last_serial;
    work->references = 1; /* while it is pending */
    work->needs_peers = operation->meet_peers || (is_pending(first) && first->needs_peers) ||
                        (is_pending(second) && second->needs_peers);
    sim_hold(&work->after[0], first);
    sim_hold(&work->after[1], second);
    work->older = newest_pending;
    if (newest_pending) {
        newest_pending->newer = work;
    }
    newest_pending = work;
    if (operation->workspace.size) {
        check_workspace(work);
    }
    return work;
}

static void run(sim_work *work) {
    if (work->operation.run && work->context->error == CUDA_SUCCESS) {
        if (work->operation.prepare) {
            work->operation.prepare(work->operation.arguments);
        }
        int64_t start = rp_now_ns();
        running = work;
        work->operation.run(work->operation.arguments);
        running = NULL;
        busy_ns += rp_now_ns() - start;
    }
    free(work->operation.staged);
    work->done = true;
    work->done_at = busy_ns;
    *(work->newer ? &work->newer->older : &newest_pending) = work->older;
    if (work->older) {
        work->older->newer = work->newer;
    }
    sim_hold(&work->after[0], NULL);
    sim_hold(&work->after[1], NULL);
    sim_hold(&work, NULL);
}

/* The predecessor to run next: of two, the one queued first, or in reverse order last. */
static sim_work *next_before(const sim_work *work) {
    sim_work *a = work->after[0], *b = work->after[1];
    if (is_pending(a) && is_pending(b)) {
        return (a->serial < b->serial) != sim_setting.reverse ? a : b;
    }
    return is_pending(a) ? a : is_pending(b) ? b : NULL;
}

/* A sticky error ends every kernel. */
static bool is_blocked(const sim_work *work) {
    return work->operation.meet_peers && work->context->error == CUDA_SUCCESS;
}

/* Gives the blocked work that it stopped at, or NULL. */
static const sim_work *run_until_blocked(sim_work *work) {
    if (!is_pending(work)) {
        return NULL;
    }
    work->waiter = NULL;
    while (work) {
        sim_work *next = next_before(work);
        if (next) {
            next->waiter = work;
        } else if (is_blocked(work)) {
            break;
        } else {
            next = work->waiter;
            run(work);
        }
        work = next;
    }
    sim_close_memory();
    return work;
}

bool sim_run_alone(sim_work *work) {
    return !run_until_blocked(work);
}

static bool run_with_peers(sim_work *work, bool may_sleep) {
    sim_work *kept = NULL;
    sim_hold(&kept, work);
    const sim_work *blocked;
    while ((blocked = run_until_blocked(work))) {
        if (blocked->operation.meet_peers() || !is_blocked(blocked)) {
            continue;
        }
        if (!may_sleep) {
            break;
        }
        sim_sleep();
    }
    sim_hold(&kept, NULL);
    return !blocked;
}

bool sim_try(sim_work *work) {
    return run_with_peers(work, false);
}

void sim_wait(sim_work *work) {
    run_with_peers(work, true);
}

static void wait_for_queued(CUcontext context, bool only_blocked) {
    uint64_t last = last_serial;
    for (sim_work *work = newest_pending; work;) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): pending work has a reference of its own
        if (work->context == context && work->serial <= last &&
            (!only_blocked || is_blocked(work))) {
            sim_wait(work);
            work = newest_pending;
        } else {
            work = work->older;
        }
    }
}

void sim_wait_for_context(CUcontext context) {
    wait_for_queued(context, false);
}

void sim_wait_for_peers(CUcontext context) {
    wait_for_queued(context, true);
}

const sim_work *sim_running(void) {
    return running;
}

uint64_t sim_last_serial(void) {
    return last_serial;
}

bool sim_is_in_use(const sim_object *object) {
    for (const sim_work *work = newest_pending; work; work = work->older) {
        for (size_t i = 0; i < SIM_LENGTH(work->operation.uses); i++) {
            if (work->operation.uses[i] == object) {
                return true;
            }
        }
    }
    return false;
}

void sim_fault(CUresult error, const char *reason, uintptr_t address) {
    fprintf(stderr, "simulated GPU: %s, at 0x%" PRIxPTR "\n", reason, address);
    running->context->error = error;
    sim_wake();
}
