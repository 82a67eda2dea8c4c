/* One test on every kind of device, and shorthand for getting numbers in and out.
 *
 *     DEVICE_TEST(outputs, a_sum_adds_up) {
 *         rp_replay *replay = replay_of(device, graph);
 *         WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
 *         CHECK_OK(rp_replay_run(replay));
 *         CHECK_READS(replay, "sum", 3);
 *         rp_replay_release(replay);
 *     }
 */
#ifndef RP_TESTS_SUPPORT_DEVICES_H
#define RP_TESTS_SUPPORT_DEVICES_H

#include "reprise/replay.h"
#include "tests/support/check.h"

/* A server on a free loopback port, served by a thread of this process. */
typedef struct hosted_device hosted_device;

/* `options` may be NULL. */
hosted_device *host_device(const char *name, const rp_device_options *options);
const char *hosted_url(const hosted_device *hosted);
/* Accepts NULL. */
void stop_hosting(hosted_device *hosted);

/* Calls `body` with the named device, opened directly or through a server of its own. The body
 * must leave no failure unreported, and nothing alive on the device. */
void run_on_device(void (*body)(rp_device *device), const char *name, bool remote);

/* The device that runs compiled code: REPRISE_TEST_DEVICE, or else "cpu". */
const char *compiled_device(void);

/* Makes the tests <name>_on_reference, _on_compiled, _on_remote_reference and _on_remote_compiled.
 */
#define DEVICE_TEST(suite, name)                                                                   \
    static void suite##_##name(rp_device *device);                                                 \
    DEVICE_TEST_CASE(suite, name, _on_reference, "reference", false)                               \
    DEVICE_TEST_CASE(suite, name, _on_compiled, compiled_device(), false)                          \
    DEVICE_TEST_CASE(suite, name, _on_remote_reference, "reference", true)                         \
    DEVICE_TEST_CASE(suite, name, _on_remote_compiled, compiled_device(), true)                    \
    static void suite##_##name(rp_device *device)

#define DEVICE_TEST_CASE(suite, name, suffix, device_name, remote)                                 \
    Test(suite, name##suffix) {                                                                    \
        run_on_device(suite##_##name, device_name, remote);                                        \
    }

/* Takes over the caller's reference to the graph. */
rp_replay *replay_of(rp_device *device, rp_graph *graph);

bool is_remote(rp_device *device);
/* Also one behind a server. */
bool is_gpu(rp_device *device);

uint64_t counter_of(rp_device *device, rp_counter counter);

typedef struct number_list {
    int64_t count;
    const double *items;
} number_list;

#define NUMBERS(...)                                                                               \
    ((number_list){(int64_t)(sizeof((const double[]){0, __VA_ARGS__}) / sizeof(double)) - 1,       \
                   (const double[]){0, __VA_ARGS__} + 1})

/* The numbers are all the elements, or one for them all. The caller releases the result. */
rp_array array_from(rp_dtype dtype, rp_shape shape, number_list numbers);
rp_tensor *tensor_from(rp_device *device, rp_dtype dtype, rp_shape shape, number_list numbers);
RP_MUST_USE rp_status write_numbers(rp_replay *replay, const char *name, rp_dtype dtype,
                                    rp_shape shape, number_list numbers);

#define TENSOR(device, dtype, shape, ...) tensor_from(device, dtype, shape, NUMBERS(__VA_ARGS__))
#define WRITE(replay, name, dtype, shape, ...)                                                     \
    CHECK_OK(write_numbers(replay, name, dtype, shape, NUMBERS(__VA_ARGS__)))

/* These compare exactly, except that NaN equals NaN. */
#define CHECK_READS(replay, name, ...)                                                             \
    check_reads(replay, name, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)
#define CHECK_HOLDS(tensor, ...) check_holds(tensor, NUMBERS(__VA_ARGS__), __FILE__, __LINE__)

void check_reads(rp_replay *replay, const char *name, number_list expected, const char *file,
                 int line);
void check_holds(rp_tensor *tensor, number_list expected, const char *file, int line);
/* Releases the array. */
void check_numbers(rp_array *array, number_list expected, const char *file, int line);

#endif
