/* Whether a step computes what its graph means, and where its NaNs come from. Both questions are
 * put to the reference interpreter, on this machine, and take far longer than a step. A graph with
 * custom ops is refused. */
#ifndef REPRISE_AUDIT_H
#define REPRISE_AUDIT_H

#include "reprise/replay.h"

typedef enum rp_verdict {
    RP_VERDICT_CLEAN,
    RP_VERDICT_WRONG_KERNEL, /* it stored what its operands cannot give */
    RP_VERDICT_OVERWRITTEN,  /* a value changed between its making and a kernel that reads it */
    RP_VERDICT_WRONG_RESULT, /* an output or a new state differs, and no kernel can be named */
    RP_VERDICT_WRONG_FAULT,  /* a bad index or divisor went unreported, or a good one failed */
    RP_VERDICT_NOT_FINITE,
} rp_verdict;

/* An op of the graph, with its label. The strings are the graph's, and empty where it has none. */
typedef struct rp_audited_op {
    uint32_t number;
    const char *name; /* NULL if the verdict is about no op */
    const char *function;
    const char *file;
    uint32_t line;
    const char *scope;
    bool backward; /* it is part of that function's gradient */
} rp_audited_op;

/* How many elements were compared, and for how many of them rounding could explain a large error.
 */
typedef struct rp_coverage {
    uint64_t elements;
    uint64_t loose;
} rp_coverage;

/* The first thing found. Text is empty where the verdict has nothing to put there. */
typedef struct rp_audit {
    rp_verdict verdict;
    char message[1024]; /* all of it, in one line */
    char kernel[16];    /* "k3", as rp_graph_explain calls it */
    const char *slot;   /* the name of the input, state or output concerned, or NULL */
    rp_audited_op op;

    /* The element's index; inside a kernel, in the layout that the compiler chose. */
    int rank;
    int64_t index[RP_MAX_RANK];
    char value[32];
    char least[32]; /* of the values that would have been right */
    char greatest[32];

    bool saw_kernels; /* only those of the device "cpu" can be watched */
    uint32_t launches;
    rp_coverage stored;  /* by those launches, each judged on its actual operands */
    rp_coverage results; /* outputs and new state, judged on the bindings */

    /* With a clean verdict: the result that lies furthest from the reference's own, or NULL if all
     * are equal, and the norm of the difference over the greater of the two norms. It decides
     * nothing, since one rounding may tip a relu or an argmax. */
    const char *furthest;
    double distance;
} rp_audit;

/* Runs one step, as rp_replay_run does, waits for it, and compares it with the reference. A
 * difference is a verdict, not an error. A step that rightly fails gives its error. */
RP_API RP_MUST_USE rp_status rp_replay_audit(rp_replay *replay, rp_audit *out_audit);

/* Finds the op that would make the next step's first NaN or infinity, or the binding that holds it
 * already. Nothing runs on the device, and nothing changes. One that spoils an output or a new
 * state is named before one that does not. These are taken to be meant, and are passed over:
 * constants, what never leaves the function that made it, and a bound infinity (such as a mask's)
 * that spoils nothing. */
RP_API RP_MUST_USE rp_status rp_replay_find_nan(rp_replay *replay, rp_audit *out_audit);

#endif
