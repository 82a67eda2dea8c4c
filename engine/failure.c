#include "engine/failure.h"

#include "base/bytes.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t rp_failure_log_take_turn(rp_failure_log *log) {
    return log->turns++;
}

static void list_in_turn(rp_failure *root, uint64_t turn) {
    rp_failure *earlier = TAILQ_LAST(&root->log->unreported, rp_failure_list);
    while (earlier && earlier->turn > turn) {
        earlier = TAILQ_PREV(earlier, rp_failure_list, link);
    }
    if (earlier) {
        TAILQ_INSERT_AFTER(&root->log->unreported, earlier, root, link);
    } else {
        TAILQ_INSERT_HEAD(&root->log->unreported, root, link);
    }
    root->turn = turn;
    root->unreported = true;
}

static void set_unreported(rp_failure *root, bool unreported) {
    if (unreported && !root->unreported) {
        list_in_turn(root, rp_failure_log_take_turn(root->log));
    } else if (!unreported && root->unreported) {
        TAILQ_REMOVE(&root->log->unreported, root, link);
        root->unreported = false;
    }
}

static void free_root(rp_failure *root) {
    set_unreported(root, false);
    rp_status_free(root->error);
    free(root);
}

static void release_root(rp_failure *root) {
    if (--root->claims > 0) {
        return;
    }
    if (root->unreported && root->log->unclaimed < RP_MAX_LISTED_ROOTS) {
        root->log->unclaimed++;
        return;
    }
    root->log->dropped += root->unreported;
    free_root(root);
}

void rp_failure_log_initialize(rp_failure_log *log) {
    /* The log's own reference keeps these two from being freed. */
    *log = (rp_failure_log){
        .out_of_memory_root = {.log = log, .error = rp_out_of_memory(), .claims = 1},
        .out_of_memory = {.references = 1,
                          .root = &log->out_of_memory_root,
                          .cause = rp_out_of_memory()},
    };
    TAILQ_INIT(&log->unreported);
}

static void clear(rp_failure_log *log) {
    rp_failure *next = TAILQ_FIRST(&log->unreported);
    while (next) {
        rp_failure *root = next;
        next = TAILQ_NEXT(root, link);
        set_unreported(root, false);
        if (root->claims == 0) {
            free_root(root);
        }
    }
    log->unclaimed = 0;
    log->dropped = 0;
}

void rp_failure_log_release(rp_failure_log *log) {
    clear(log);
}

rp_status rp_failure_log_report(rp_failure_log *log) {
    const rp_failure *first = TAILQ_FIRST(&log->unreported);
    if (!first) {
        return RP_OK;
    }
    rp_writer text = {0};
    size_t listed = 0;
    uint64_t unlisted = log->dropped;
    for (const rp_failure *root = first; root; root = TAILQ_NEXT(root, link)) {
        if (listed < RP_MAX_LISTED_ROOTS) {
            rp_print(&text, "%s%s", listed++ ? "; also: " : "", rp_status_message(root->error));
        } else {
            unlisted++;
        }
    }
    if (unlisted) {
        rp_print(&text, "; and %" PRIu64 " more", unlisted);
    }
    rp_status report = text.failed
                           ? rp_out_of_memory()
                           : rp_fail(rp_status_code(first->error), "%s", (const char *)text.data);
    rp_writer_release(&text);
    clear(log);
    return report;
}

static rp_claim *out_of_memory(rp_failure_log *log) {
    set_unreported(&log->out_of_memory_root, true);
    return rp_claim_retain(&log->out_of_memory);
}

/* Consumes `cause`. NULL without memory. */
static rp_claim *claim_root(rp_failure *root, rp_status cause) {
    rp_claim *claim = malloc(sizeof *claim);
    if (!claim) {
        rp_status_free(cause);
        return NULL;
    }
    *claim = (rp_claim){.references = 1, .root = root, .cause = cause};
    root->claims++;
    return claim;
}

rp_claim *rp_claim_create(rp_failure_log *log, rp_status error) {
    return rp_claim_create_in_turn(log, error, rp_failure_log_take_turn(log));
}

rp_claim *rp_claim_create_in_turn(rp_failure_log *log, rp_status error, uint64_t turn) {
    rp_failure *root = malloc(sizeof *root);
    if (!root) {
        rp_status_free(error);
        return out_of_memory(log);
    }
    *root = (rp_failure){.log = log, .error = error};
    rp_claim *claim = claim_root(root, rp_status_copy(error));
    if (!claim) {
        free_root(root);
        return out_of_memory(log);
    }
    list_in_turn(root, turn);
    return claim;
}

rp_claim *rp_claim_with_cause(const rp_claim *claim, rp_status cause) {
    rp_claim *sibling = claim_root(claim->root, cause);
    return sibling ? sibling : out_of_memory(claim->root->log);
}

rp_claim *rp_claim_pass_on(const rp_claim *claim, const char *work_format, ...) {
    rp_claim *heir = claim_root(claim->root, rp_status_copy(claim->cause));
    if (!heir) {
        return out_of_memory(claim->root->log);
    }
    va_list values;
    va_start(values, work_format);
    vsnprintf(heir->last_skipped, sizeof heir->last_skipped, work_format, values);
    va_end(values);
    memcpy(heir->first_skipped, claim->skipped ? claim->first_skipped : heir->last_skipped,
           sizeof heir->first_skipped);
    heir->skipped = claim->skipped + 1;
    return heir;
}

rp_claim *rp_claim_retain(rp_claim *claim) {
    claim->references++;
    return claim;
}

void rp_claim_release(rp_claim *claim) {
    if (claim && --claim->references == 0) {
        release_root(claim->root);
        rp_status_free(claim->cause);
        free(claim);
    }
}

rp_status rp_claim_report(const rp_claim *claim) {
    set_unreported(claim->root, false);
    rp_code code = rp_status_code(claim->cause);
    const char *cause = rp_status_message(claim->cause);
    if (claim->skipped == 0) {
        return rp_status_copy(claim->cause);
    }
    if (claim->skipped == 1) {
        return rp_fail(code, "%s; this skipped %s", cause, claim->first_skipped);
    }
    return rp_fail(code, "%s; this skipped a chain of %" PRIu64 " runs, from %s to %s", cause,
                   claim->skipped, claim->first_skipped, claim->last_skipped);
}

void rp_report_add(rp_report *report, const rp_claim *claim) {
    for (size_t index = 0; index < report->count; index++) {
        if (report->roots[index] == claim->root) {
            return;
        }
    }
    if (report->count == RP_MAX_LISTED_ROOTS) {
        return;
    }
    report->roots[report->count++] = claim->root;
    rp_status earlier = report->error;
    rp_status error = rp_claim_report(claim);
    report->error = earlier ? rp_fail(rp_status_code(earlier), "%s; also: %s",
                                      rp_status_message(earlier), rp_status_message(error))
                            : error;
    rp_status_free(earlier ? error : RP_OK);
    rp_status_free(earlier);
}

void rp_claim_reopen(const rp_claim *claim) {
    set_unreported(claim->root, true);
}
