/* Failures as values. A request that fails makes one root; every byte that it, or work that
 * needed it, would have written holds a claim on that root in place of content.
 *
 * Everything here belongs to one session, and nothing here can fail: without memory, a function
 * gives a claim that says so. */
#ifndef RP_ENGINE_FAILURE_H
#define RP_ENGINE_FAILURE_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* The roots that one error spells out. */
#define RP_MAX_LISTED_ROOTS 4

typedef struct rp_failure {
    TAILQ_ENTRY(rp_failure) link;
    struct rp_failure_log *log;
    rp_status error;
    size_t claims;
    uint64_t turn;
    bool unreported;
} rp_failure;

/* Keeps the ends of its chain of skipped work and the length, so that chains take no memory. */
typedef struct rp_claim {
    size_t references;
    rp_failure *root;
    rp_status cause;
    uint64_t skipped;
    char first_skipped[96];
    char last_skipped[96];
} rp_claim;

/* The roots that nobody has been told of, oldest first. Of those that no claim leads to any more,
 * it keeps a few and counts the rest. */
typedef struct rp_failure_log {
    TAILQ_HEAD(rp_failure_list, rp_failure) unreported;
    size_t unclaimed;
    uint64_t dropped;
    uint64_t turns;
    rp_failure out_of_memory_root;
    rp_claim out_of_memory;
} rp_failure_log;

void rp_failure_log_initialize(rp_failure_log *log);
/* All claims have been released. */
void rp_failure_log_release(rp_failure_log *log);

/* One error for all the unreported roots, which are reported from now on; or RP_OK. */
RP_MUST_USE rp_status rp_failure_log_report(rp_failure_log *log);

/* Consumes `error` and makes it a new root. */
rp_claim *rp_claim_create(rp_failure_log *log, rp_status error);

/* For work whose outcome is known only later: its root takes the place that it would have had. */
uint64_t rp_failure_log_take_turn(rp_failure_log *log);
rp_claim *rp_claim_create_in_turn(rp_failure_log *log, rp_status error, uint64_t turn);

/* Consumes `cause`: another thing that went wrong in the request behind `claim`. */
rp_claim *rp_claim_with_cause(const rp_claim *claim, rp_status cause);

/* The claim on the results of work that was skipped because it needed `claim`. */
RP_PRINTF(2) rp_claim *rp_claim_pass_on(const rp_claim *claim, const char *work_format, ...);

rp_claim *rp_claim_retain(rp_claim *claim);
void rp_claim_release(rp_claim *claim);

/* The error for a read of a claimed tensor. Its root is reported from now on. */
RP_MUST_USE rp_status rp_claim_report(const rp_claim *claim);

/* The error for a read of several claims. All zero is no error; its user takes over `error`. */
typedef struct rp_report {
    rp_status error;
    const rp_failure *roots[RP_MAX_LISTED_ROOTS];
    size_t count;
} rp_report;

/* Reports the claim, unless its root is in the report. One that has no room is left to a sync. */
void rp_report_add(rp_report *report, const rp_claim *claim);

/* Makes the root unreported again, because it has done harm that no claim shows. */
void rp_claim_reopen(const rp_claim *claim);

#endif
