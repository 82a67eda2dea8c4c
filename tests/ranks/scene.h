/* A scene is what every rank of a new communicator does, and checks. One program plays them on
 * every transport, and it runs under mpirun, so it cannot be one of Criterion's. */
#ifndef RP_TESTS_RANKS_SCENE_H
#define RP_TESTS_RANKS_SCENE_H

#include "base/arithmetic.h"
#include "reprise/reprise.h"

#include <string.h>

typedef struct player {
    rp_communicator *ranks; /* a scene may release it, and then sets it to NULL */
    rp_device *device;
    int rank;
    int size;
    const char *folder; /* for files */
} player;

typedef struct scene {
    const char *name; /* NULL ends a list */
    void (*play)(player *p);
    int least_ranks;
    int timeout_ms; /* a scene that sets it plays only when it is named */
} scene;

extern const scene operation_scenes[], message_scenes[], gradient_scenes[], training_scenes[],
    compression_scenes[], fault_scenes[];

/* Ends the process. */
_Noreturn RP_PRINTF(3) void fail_at(const char *file, int line, const char *format, ...);
void expect_ok(rp_status status, const char *file, int line);
void expect_error(rp_status status, rp_code code, const char *const *pieces, const char *file,
                  int line);

#define EXPECT(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define EXPECT_OK(call) expect_ok(call, __FILE__, __LINE__)
#define EXPECT_ERROR(call, code, ...)                                                              \
    expect_error(call, code, (const char *const[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)

/* Ends the capture, whose communicator is "ranks". */
rp_replay *replay_on(const player *p, rp_capture *capture);
RP_MUST_USE rp_status run_step(const player *p, rp_replay *replay);
double item_of(rp_replay *replay, const char *name);

rp_array new_array(rp_dtype dtype, rp_shape shape);
rp_payload payload_of(const rp_array *array);

RP_MUST_USE rp_status barrier(const player *p);
/* Every rank has these bits. */
void expect_same_on_all(const player *p, const rp_array *array);

/* What collectives mean, apart from any code of the product (meaning.c). */

/* Element `index` of what `rank` gives. */
typedef double data_function(const void *context, int rank, int64_t index);

/* How many pieces a rank gives, and gets. In a graph, `as_op`, every rank has what the root has. */
int pieces_given(rp_collective c, int rank, int size, bool as_op);
int pieces_gotten(rp_collective c, int rank, int size, bool as_op);
bool reduces(rp_collective_kind kind);
bool has_root(rp_collective_kind kind);

/* Element `index` of what `rank` gets, before any rounding. A piece has `count` elements. */
double meaning_of(rp_collective c, int rank, int size, int64_t count, int64_t index,
                  data_function *data, const void *context);

rp_tensor *record_collective(rp_collective c, rp_tensor *x, rp_tensor *ranks);

/* The collective of that number among all but messages and the barrier. False past the last. */
bool nth_collective(int number, int size, rp_collective *out_collective);

#endif
