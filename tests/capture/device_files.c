/* Checkpoints, input files and saved graphs. */
#include "tests/capture/device_support.h"

#include "tests/support/files.h"

#include <unistd.h>

TestSuite(device_files, .timeout = 300);

DEVICE_TEST(device_files, a_checkpoint_resumes_to_the_same_bits) {
    const char *middle = scratch_path("middle");
    const char *straight = scratch_path("straight");
    const char *resumed = scratch_path("resumed");
    rp_replay *replay = classifier_replay(device);
    CHECK_OK(rp_device_seed(device, UINT64_MAX));
    train_classifier(replay, 0, 2);
    CHECK_OK(rp_replay_save_state(replay, middle));
    train_classifier(replay, 2, 4);
    CHECK_OK(rp_replay_save_state(replay, straight));
    rp_replay_release(replay);

    replay = classifier_replay(device);
    CHECK_OK(rp_device_seed(device, 1));
    CHECK_OK(rp_replay_load_state(replay, middle));
    train_classifier(replay, 2, 4);
    CHECK_OK(rp_replay_save_state(replay, resumed));
    cr_assert(files_equal(straight, resumed));
    cr_assert_not(files_equal(straight, middle));
    rp_replay_release(replay);
}

/* a gains b, and "part" is `scale` times the `length` elements of x from `from`. */
static rp_replay *slicing_replay(rp_device *device) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_tensor *a = rp_capture_state_filled(capture, "a", RP_F32, RP_SHAPE(), 1);
    rp_tensor *b = rp_capture_state_filled(capture, "b", RP_F32, RP_SHAPE(), 2);
    rp_capture_update(capture, a, rp_add(a, b));
    rp_range range = rp_capture_range(capture, "from", rp_capture_dim(capture, "length"));
    rp_tensor *scale = rp_capture_scalar(capture, "scale", RP_F32);
    rp_capture_output(capture, "part", rp_mul(rp_slice(x, 0, range, 1), scale));
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(4), 1, 2, 3, 4);
    CHECK_OK(rp_replay_set(replay, "from", 1));
    CHECK_OK(rp_replay_set(replay, "length", 2));
    CHECK_OK(rp_replay_set(replay, "scale", 0.5));
    return replay;
}

DEVICE_TEST(device_files, a_saved_step_runs_without_the_code_that_captured_it) {
    const char *path = scratch_path("step.rpg");
    rp_replay *replay = slicing_replay(device);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_save(replay, path));
    rp_replay_release(replay);

    rp_graph *graph = NULL;
    CHECK_OK(rp_graph_load(path, &graph));
    replay = replay_of(device, graph);
    CHECK_OK(rp_replay_load_state(replay, scratch_path("step.state.safetensors")));
    CHECK_OK(rp_replay_load_inputs(replay, scratch_path("step.inputs.safetensors")));
    CHECK_FAILS(rp_replay_save_outputs(replay, scratch_path("outputs")), RP_NOT_FOUND, "\"part\"");
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "a", 5);
    CHECK_READS(replay, "part", 1, 1.5);

    /* The file does not pin a dim that only came from a tensor. */
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 0, 10, 20);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_save_outputs(replay, scratch_path("outputs")));
    rp_archive *outputs = NULL;
    CHECK_OK(rp_archive_load(scratch_path("outputs"), &outputs));
    cr_assert_eq(rp_archive_count(outputs), 1);
    cr_assert_eq(rp_array_get(rp_archive_find(outputs, "part"), 1), 10);
    rp_archive_release(outputs);
    rp_replay_release(replay);

    cr_assert_eq(truncate(path, 40), 0);
    CHECK_FAILS(rp_graph_load(path, &graph), RP_CORRUPT, "step.rpg");
}

static void check_metadata(const char *path, const char *key, const char *expected) {
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_load(path, &archive));
    cr_assert_str_eq(rp_archive_metadata(archive, key), expected);
    rp_archive_release(archive);
}

DEVICE_TEST(device_files, a_checkpoint_and_inputs_of_version_1_are_read_and_written) {
    rp_replay *replay = slicing_replay(device);
    CHECK_OK(rp_replay_load_state(replay, RP_TEST_DATA "/state-version-1.safetensors"));
    CHECK_OK(rp_replay_load_inputs(replay, RP_TEST_DATA "/inputs-version-1.safetensors"));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "a", 30 + 4);
    CHECK_READS(replay, "part", 3 * 7, 3 * 8, 3 * 9);

    const char *state = scratch_path("step.state.safetensors");
    CHECK_OK(rp_replay_save(replay, scratch_path("step.rpg")));
    check_metadata(scratch_path("step.inputs.safetensors"), "reprise.version", "1");
    check_metadata(state, "reprise.version", "1");
    check_metadata(state, "reprise.seed", "18446744073709551615");
    check_metadata(state, "reprise.counter", "42");
    rp_replay_release(replay);
}

DEVICE_TEST(device_files, a_newer_version_is_refused_by_name) {
    const char *path = scratch_path("newer.safetensors");
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_load(RP_TEST_DATA "/state-version-1.safetensors", &archive));
    CHECK_OK(rp_archive_set_metadata(archive, "reprise.version", "2"));
    CHECK_OK(rp_archive_save(archive, path));
    rp_archive_release(archive);
    rp_replay *replay = slicing_replay(device);
    CHECK_FAILS(rp_replay_load_state(replay, path), RP_UNSUPPORTED, path, "format version 2");
    CHECK_FAILS(rp_replay_load_inputs(replay, path), RP_UNSUPPORTED, path, "format version 2");
    CHECK_READS(replay, "a", 1);
    rp_replay_release(replay);
}

/* A file in which `first` is the f32 9, and `second`, unless NULL, is 7s of the given type. */
static const char *file_with(const char *first, const char *second, rp_dtype dtype, rp_shape shape,
                             const char *seed) {
    const char *path = scratch_path("given.safetensors");
    rp_array sevens = array_from(dtype, shape, NUMBERS(7));
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_add(archive, first, &(rp_array){.dtype = RP_F32, .data = (float[]){9}}));
    CHECK_OK(second ? rp_archive_add(archive, second, &sevens) : RP_OK);
    CHECK_OK(seed ? rp_archive_set_metadata(archive, "reprise.seed", seed) : RP_OK);
    CHECK_OK(seed ? rp_archive_set_metadata(archive, "reprise.counter", "0") : RP_OK);
    CHECK_OK(rp_archive_save(archive, path));
    rp_archive_release(archive);
    rp_array_release(&sevens);
    return path;
}

DEVICE_TEST(device_files, a_checkpoint_that_does_not_fit_changes_nothing) {
    const rp_shape one = RP_SHAPE();
    rp_replay *replay = slicing_replay(device);
    CHECK_FAILS(rp_replay_load_state(replay, scratch_path("absent")), RP_NOT_FOUND, "absent");
    CHECK_FAILS(rp_replay_load_state(replay, file_with("a", NULL, RP_F32, one, NULL)), RP_NOT_FOUND,
                "given.safetensors", "state \"b\"");
    CHECK_FAILS(rp_replay_load_state(replay, file_with("a", "b", RP_I32, one, NULL)),
                RP_INVALID_ARGUMENT, "given.safetensors", "state \"b\"", "i32[]");
    const char *const bad_seeds[] = {"", "-1", "1x", "18446744073709551616"};
    for (size_t index = 0; index < sizeof bad_seeds / sizeof *bad_seeds; index++) {
        CHECK_FAILS(
            rp_replay_load_state(replay, file_with("a", "b", RP_F32, one, bad_seeds[index])),
            RP_CORRUPT, "reprise.seed");
    }
    CHECK_READS(replay, "a", 1);
    CHECK_OK(rp_replay_load_state(replay, file_with("a", "b", RP_F64, one, NULL)));
    CHECK_READS(replay, "a", 9);
    CHECK_READS(replay, "b", 7);
    rp_replay_release(replay);
}

DEVICE_TEST(device_files, a_value_out_of_range_is_found_before_anything_is_loaded) {
    const char *path = scratch_path("wide.safetensors");
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_add(archive, "a", &(rp_array){.dtype = RP_F64, .data = (double[]){9}}));
    CHECK_OK(rp_archive_add(archive, "b", &(rp_array){.dtype = RP_F64, .data = (double[]){1e99}}));
    CHECK_OK(rp_archive_save(archive, path));
    rp_archive_release(archive);
    rp_replay *replay = slicing_replay(device);
    CHECK_FAILS(rp_replay_load_state(replay, path), RP_INVALID_ARGUMENT, "state \"b\"", "1e+99");
    CHECK_READS(replay, "a", 1);
    rp_replay_release(replay);
}

DEVICE_TEST(device_files, an_inputs_file_that_does_not_fit_changes_nothing) {
    rp_replay *replay = slicing_replay(device);
    const rp_shape two = RP_SHAPE(2);
    CHECK_FAILS(rp_replay_load_inputs(replay, file_with("scale", "typo", RP_F32, two, NULL)),
                RP_NOT_FOUND, "given.safetensors", "\"typo\"");
    CHECK_FAILS(rp_replay_load_inputs(replay, file_with("scale", "x", RP_I32, two, NULL)),
                RP_INVALID_ARGUMENT, "input \"x\"", "i32[2]");
    CHECK_FAILS(rp_replay_load_inputs(replay, file_with("scale", "from", RP_I64, two, NULL)),
                RP_INVALID_ARGUMENT, "range \"from\"", "i64[2]");
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "part", 1, 1.5);
    CHECK_OK(rp_replay_load_inputs(replay, file_with("a", "scale", RP_I32, RP_SHAPE(), NULL)));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "part", 14, 21);
    rp_replay_release(replay);
}

DEVICE_TEST(device_files, a_step_with_unbound_state_writes_no_file) {
    rp_capture *capture = rp_capture_begin();
    rp_capture_output(capture, "y", rp_capture_state(capture, "w", RP_F32, RP_SHAPE()));
    rp_replay *replay = replay_captured(device, capture);
    CHECK_FAILS(rp_replay_save(replay, scratch_path("step.rpg")), RP_NOT_FOUND, "state \"w\"");
    cr_assert_not(file_exists(scratch_path("step.rpg")));
    cr_assert_not(file_exists(scratch_path("step.inputs.safetensors")));
    rp_replay_release(replay);
}

Test(device_files, a_companion_replaces_only_the_rpg_extension) {
    const char *const cases[][2] = {
        {"out/step.rpg", "out/step.state.safetensors"},
        {"step.v2", "step.v2.state.safetensors"},
        {"a.rpg/step", "a.rpg/step.state.safetensors"},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        char *path = NULL;
        CHECK_OK(rp_companion_path(cases[index][0], "state", &path));
        cr_assert_str_eq(path, cases[index][1]);
        rp_free(path);
    }
}
