/* The public interface as a whole. */
#include "base/file.h"
#include "tests/capture/steps.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

TestSuite(interface, .timeout = 300);

#define HEADERS RP_TEST_DATA "/../../include/reprise/"

static rp_status capture_classifier(rp_graph **out_graph) {
    rp_capture *cap = rp_capture_begin();
    rp_dim batch = rp_capture_dim(cap, "batch");
    rp_tensor *x = rp_capture_input(cap, "x", RP_F32, RP_SHAPE(batch, 784));
    rp_tensor *y = rp_capture_input(cap, "y", RP_I64, RP_SHAPE(batch));
    rp_tensor *w = rp_capture_state(cap, "w", RP_F32, RP_SHAPE(784, 10));
    rp_tensor *lr = rp_capture_scalar(cap, "lr", RP_F32);

    rp_tensor *loss = rp_cross_entropy(rp_matmul(x, w), y);
    rp_capture_update(cap, w, rp_sub(w, rp_mul(lr, rp_grad(loss, w))));
    rp_capture_output(cap, "loss", loss);
    return rp_capture_end(cap, out_graph);
}

DEVICE_TEST(interface, a_classifier_learns_from_a_hand_written_step) {
    rp_graph *graph = NULL;
    CHECK_OK(capture_classifier(&graph));
    rp_replay *replay = replay_of(device, graph);
    WRITE(replay, "w", RP_F32, RP_SHAPE(784, 10), 0);
    WRITE(replay, "x", RP_F32, RP_SHAPE(3, 784), 1.0 / 28);
    WRITE(replay, "y", RP_I64, RP_SHAPE(3), 7);
    CHECK_OK(rp_replay_set(replay, "lr", 1));
    CHECK_OK(rp_replay_run(replay));
    CHECK_NEAR(replay, "loss", 1e-5, log(10));

    /* The rows have length 1, so the step puts the label's logit 1 above the others. */
    CHECK_OK(rp_replay_run(replay));
    CHECK_NEAR(replay, "loss", 1e-4, log(1 + 9 * exp(-1)));
    rp_replay_release(replay);
}

Test(interface, capturing_again_gives_the_same_graph_id) {
    rp_graph *first = NULL;
    rp_graph *second = NULL;
    CHECK_OK(capture_classifier(&first));
    CHECK_OK(capture_classifier(&second));
    cr_assert_str_eq(rp_graph_id_format(rp_graph_get_id(first)).text,
                     rp_graph_id_format(rp_graph_get_id(second)).text);
    rp_graph_release(first);
    rp_graph_release(second);
}

static void check_mentions(const char *path, const char *format, const char *name) {
    char wanted[128];
    snprintf(wanted, sizeof wanted, format, name);
    rp_writer file = {0};
    CHECK_OK(rp_file_read(path, &file));
    cr_expect(strstr((const char *)file.data, wanted), "%s lacks %s", path, wanted);
    rp_writer_release(&file);
}

/* An op without its macro would hand its nodes and mistakes to the line of the next op. */
Test(interface, every_op_has_a_location_macro_and_is_documented) {
    static const char start[] = "RP_API rp_tensor *rp_";
    glob_t headers;
    cr_assert_eq(glob(HEADERS "{,ops/}*.h", GLOB_BRACE, NULL, &headers), 0);
    int ops = 0;
    for (size_t i = 0; i < headers.gl_pathc; i++) {
        rp_writer file = {0};
        CHECK_OK(rp_file_read(headers.gl_pathv[i], &file));
        char name[64];
        for (const char *at = (const char *)file.data; (at = strstr(at, start)); at++) {
            if (sscanf(at + strlen(start), "%63[^(]", name) == 1 && strcmp(name, "located") != 0) {
                check_mentions(HEADERS "locations.h", "RP_LOCATED(%s, ", name);
                check_mentions(HEADERS "../../docs/ops.md", "`%s`", name);
                ops++;
            }
        }
        rp_writer_release(&file);
    }
    globfree(&headers);
    cr_assert_gt(ops, 100);
}
