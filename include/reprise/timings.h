/* What a profiling window has measured, as a client gives it. profile.h turns this into a table.
 * Times are in nanoseconds, and cover the work of the window's own session alone. */
#ifndef REPRISE_TIMINGS_H
#define REPRISE_TIMINGS_H

#include "reprise/graph.h"

typedef uint64_t rp_window_id; /* never 0 */

/* How many windows a session may have open. */
#define RP_MAX_WINDOWS 32
/* A window's timeline ends after so many events. */
#define RP_MAX_TIMELINE_EVENTS 65536
#define RP_MAX_TRACKS 65536

/* The numbers travel on the wire. */
typedef enum rp_window_detail {
    RP_WINDOW_TOTALS = 0,  /* reads the clock a few times for each request */
    RP_WINDOW_KERNELS = 1, /* and for each launch, to fill the lists of rp_timings */
} rp_window_detail;

/* One graph at one choice of dims. A device that has no kernels gives it no launches. */
typedef struct rp_timed_plan {
    rp_graph_id graph;
    uint64_t runs;
    uint64_t device_ns;
    uint64_t workspace_bytes; /* intermediate values and scratch */
} rp_timed_plan;

/* A kernel's launch, a library's, or a custom op's call, which each run of its plan makes once. */
typedef struct rp_timed_launch {
    char name[80]; /* equal for the launches of a plan that share their code */
    uint32_t plan;
    uint32_t stage;
    uint32_t first_op; /* in `ops` */
    uint32_t op_count;
    uint64_t flops; /* of one launch */
    uint64_t bytes;
    uint64_t ns; /* of all runs. Tracks that are busy at one instant share that instant equally. */
} rp_timed_launch;

/* An intermediate value, which is alive from the stage of the launch that writes it. */
typedef struct rp_timed_value {
    uint32_t launch;
    uint32_t last_stage;
    uint64_t bytes;
} rp_timed_value;

/* The numbers travel on the wire. */
typedef enum rp_event_kind {
    RP_EVENT_COMPILE = 0,
    RP_EVENT_UPLOAD = 1,
    RP_EVENT_RUN = 2,    /* its subject is a plan */
    RP_EVENT_LAUNCH = 3, /* its subject is a launch, and it lies within the run before it */
} rp_event_kind;
#define RP_EVENT_KINDS 4

typedef struct rp_timed_event {
    rp_event_kind kind;
    uint32_t subject;
    uint32_t track;    /* a launch's thread or stream; else 0 */
    uint64_t start_ns; /* from the start of the window */
    uint64_t ns;
} rp_timed_event;

/* One block from malloc, lists included. */
typedef struct rp_timings {
    uint64_t runs;
    uint64_t device_ns;  /* running them */
    uint64_t compile_ns; /* compiling, or loading from a cache */
    uint64_t upload_ns;  /* in upload, fill, write_region and copy */
    uint64_t queue_ns;   /* all else since requests arrived: waiting, binding, reading */

    bool on_streams;        /* tracks are streams, not threads */
    bool timeline_is_cut;   /* the events cover only the start of the window */
    bool plans_are_missing; /* memory did not allow for all, and the others count only above */

    rp_timed_plan *plans;
    rp_timed_launch *launches;
    uint32_t *ops; /* positions in the graph of the launch's plan */
    rp_timed_value *values;
    rp_timed_event *events;
    uint32_t plan_count;
    uint32_t launch_count;
    uint32_t op_count;
    uint32_t value_count;
    uint32_t event_count;
} rp_timings;

#endif
