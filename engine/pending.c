#include "engine/pending.h"

#include "engine/fault.h"

#include <stdlib.h>

static rp_pending_run *oldest(rp_pending_runs *queue) {
    return &queue->ring[queue->settled % RP_MAX_PENDING_RUNS];
}

/* Without `causes`, the run did not finish, and its root claims everything. */
static void claim_outputs(const rp_pending_run *run, const rp_faults *faults,
                          const uint32_t *causes, rp_claim *root) {
    for (rp_allocation *output = LIST_FIRST(&run->outputs); output;
         output = LIST_NEXT(output, doubt.link)) {
        rp_claim *claim =
            causes ? rp_faults_claim(faults, run->graph->ir, causes[output->doubt.value], root)
                   : rp_claim_retain(root);
        if (claim) {
            rp_gaps_cover(&output->gaps, output->size, claim);
        }
        rp_claim_release(claim);
    }
}

/* Consumes `error`, which is RP_OK if the run finished with faults. */
static void fail_run(const rp_pending_run *run, const rp_faults *faults, rp_status error) {
    const rp_ir *ir = run->graph->ir;
    uint32_t *causes = error ? NULL : rp_faults_spread(faults, ir);
    if (!error) {
        error = causes ? rp_fault_describe(ir, faults->items[0]) : rp_out_of_memory();
    }
    rp_claim *root = rp_claim_create_in_turn(run->queue->log, error, run->turn);
    claim_outputs(run, faults, causes, root);
    rp_claim_release(root);
    free(causes);
}

static void settle_oldest(rp_pending_runs *queue) {
    rp_pending_run *run = oldest(queue);
    rp_faults faults = {0};
    rp_status error = queue->backend->api->redeem(run->ticket, rp_faults_add, &faults);
    if (error || faults.count > 0 || faults.incomplete) {
        fail_run(run, &faults, error);
    }
    while (!LIST_EMPTY(&run->outputs)) {
        rp_allocation_drop_doubt(LIST_FIRST(&run->outputs));
    }
    rp_faults_release(&faults);
    rp_graph_release(run->graph);
    queue->settled++;
}

void rp_pending_make_room(rp_pending_runs *queue) {
    while (queue->settled < queue->added && (queue->added - queue->settled == RP_MAX_PENDING_RUNS ||
                                             queue->backend->api->is_done(oldest(queue)->ticket))) {
        settle_oldest(queue);
    }
}

rp_pending_run *rp_pending_add(rp_pending_runs *queue, rp_ticket *ticket, rp_graph *graph) {
    rp_pending_run *run = &queue->ring[queue->added++ % RP_MAX_PENDING_RUNS];
    *run = (rp_pending_run){.queue = queue,
                            .ticket = ticket,
                            .graph = rp_graph_retain(graph),
                            .turn = rp_failure_log_take_turn(queue->log)};
    return run;
}

void rp_pending_add_output(rp_pending_run *run, rp_allocation *allocation, rp_value value) {
    allocation->doubt.run = run;
    allocation->doubt.value = value;
    LIST_INSERT_HEAD(&run->outputs, allocation, doubt.link);
}

void rp_pending_settle(const rp_allocation *allocation) {
    while (allocation && allocation->doubt.run) {
        settle_oldest(allocation->doubt.run->queue);
    }
}

void rp_pending_settle_all(rp_pending_runs *queue) {
    while (queue->settled < queue->added) {
        settle_oldest(queue);
    }
}
