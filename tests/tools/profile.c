#include "reprise/reprise.h"
#include "tests/support/devices.h"
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BROWSER "/usr/bin/chromium-headless-shell"
#define GRAPHVIZ "/usr/bin/dot"

/* It would end a string, an attribute, an element or a comment of any of the formats. */
#define HOSTILE "\"'></title></svg><b id=injected>&lt;\\N\\\"]; x [label=%s--><!--é"

enum {
    ROWS = 256,
    WIDTH = 128
};

/* Two layers, of which the second has the hostile name for its scope, weight and output. */
static void save_layers(void) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(ROWS, WIDTH));
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(WIDTH, WIDTH), 0.01);
    rp_tensor *v = rp_capture_state_filled(capture, HOSTILE, RP_F32, RP_SHAPE(WIDTH, 32), 0.01);
    rp_tensor *hidden = rp_tanh(rp_matmul(x, w));
    rp_capture_enter(capture, HOSTILE);
    rp_capture_output(capture, HOSTILE, rp_matmul(hidden, v));
    rp_capture_leave(capture);
    rp_graph *graph = NULL;
    rp_device *device = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *replay = replay_of(device, graph);
    WRITE(replay, "x", RP_F32, RP_SHAPE(ROWS, WIDTH), 1);
    CHECK_OK(rp_replay_save(replay, "layers.rpg"));
    rp_replay_release(replay);
    rp_device_release(device);
}

static void set_up(void) {
    enter_scratch_folder();
    setenv("REPRISE_THREADS", "2", 1);
    save_layers();
}

TestSuite(profile, .init = set_up, .timeout = 600);

#define PROFILE "reprise", "profile", "layers.rpg", "--steps", "3"
#define QUICK_PROFILE PROFILE, "--no-roofline"

static double number_in(const json_t *object, const char *key) {
    cr_assert(json_is_number(json_object_get(object, key)), "no number \"%s\"", key);
    return json_number_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key) {
    cr_assert(json_is_string(json_object_get(object, key)), "no string \"%s\"", key);
    return json_string_value(json_object_get(object, key));
}

/* What does not depend on time, by the kernel's name. */
static json_t *facts_of_kernels(void) {
    json_t *facts = json_object();
    for (size_t i = 0; i < json_array_size(json_at("kernels")); i++) {
        json_t *kernel = json_array_get(json_at("kernels"), i);
        cr_assert_gt(number_in(kernel, "ms"), 0);
        json_object_set_new(facts, text_in(kernel, "name"),
                            json_pack("[f, f, f, O]", number_in(kernel, "flops"),
                                      number_in(kernel, "bytes"), number_in(kernel, "calls"),
                                      json_object_get(kernel, "ops")));
    }
    json_object_set(facts, "memory", json_at("memory"));
    return facts;
}

Test(profile, a_server_gives_the_local_table_and_a_share_for_the_network) {
    RUN(QUICK_PROFILE, "--json");
    cr_assert(number_at("step_ms") > 0 && number_at("step/network_ms") == 0);
    cr_assert_eq(number_at("kernels/0/flops") + number_at("kernels/1/flops"),
                 ROWS * WIDTH * (2 * WIDTH + 1 + 2 * 32));
    json_t *local = facts_of_kernels();
    server running = start_server("cpu");
    RUN(QUICK_PROFILE, "--json", "--device", running.url);
    stop_server(&running, SIGTERM);
    json_t *remote = facts_of_kernels();
    cr_assert(json_object_size(local) == 3 && json_equal(local, remote), "%s", last_output());
    cr_assert_gt(number_at("step/network_ms"), 0);
    const json_t *ops = json_array_get(json_object_get(remote, "k1_matmul"), 3);
    CHECK_CONTAINS(json_string_value(json_array_get(ops, 0)), "(" HOSTILE ")");
    json_decref(local);
    json_decref(remote);
}

Test(profile, the_table_has_kernels_the_split_and_memory) {
    RUN(QUICK_PROFILE);
    CHECK_CONTAINS(last_output(), "k0_matmul_tanh  matmul, tanh\n");
    CHECK_CONTAINS(last_output(), "matmul (" HOSTILE ")\n");
    CHECK_CONTAINS(last_output(), "\nnetwork      0.0000   0.0%");
    CHECK_CONTAINS(last_output(), "inputs 128.0 KiB, state 80.0 KiB, outputs 32.0 KiB");
    CHECK_CONTAINS(last_output(), "128.0 KiB  intermediate  k0_matmul_tanh: matmul at profile.c:");
}

Test(profile, feeds_are_uploaded_and_mistakes_are_named) {
    save_tally(RP_VARIES);
    SAVE_NPY("good.npy", RP_I64, RP_SHAPE(4), 0, 1, 2, 3);
    SAVE_NPY("bad.npy", RP_I64, RP_SHAPE(4), 0, 1, 2, 9);
#define TALLY "reprise", "profile", "tally.rpg", "--device", "reference", "--no-roofline"
    RUN(TALLY, "--feed", "i=good.npy", "--json");
    cr_assert(number_at("step/upload_ms") > 0 && json_array_size(json_at("kernels")) == 0);
    RUN_FAILS(1, "gather", TALLY, "--feed", "i=bad.npy");
    RUN_FAILS(1, "nowhere", TALLY, "--html", "nowhere/page.html");
    RUN_FAILS(2, "--steps", TALLY, "--steps", "0");
}

/* The trace */

/* Times are microseconds with three decimals. */
static int64_t ns_in(const json_t *event, const char *key) {
    cr_assert_geq(number_in(event, key), 0);
    return (int64_t)(number_in(event, key) * 1000 + 0.5);
}

enum {
    MOST_THREADS = 4
};

typedef struct trace {
    const char *thread_names[MOST_THREADS];
    int64_t busy_until[MOST_THREADS];
    int64_t run_start;
    int64_t run_end;
    int runs;
    int kernels;
} trace;

/* Complete events of one thread must nest or follow each other, and here they all follow. */
static void check_complete_event(trace *seen, const json_t *event, int thread) {
    int64_t start = ns_in(event, "ts");
    int64_t end = start + ns_in(event, "dur");
    cr_assert_not_null(seen->thread_names[thread]);
    cr_assert_geq(start, seen->busy_until[thread]);
    seen->busy_until[thread] = end;
    if (strcmp(text_in(event, "cat"), "kernel") == 0) {
        CHECK_CONTAINS(seen->thread_names[thread], "thread ");
        cr_assert(start >= seen->run_start && end <= seen->run_end);
        if (strcmp(text_in(event, "name"), "k1_matmul") == 0) {
            CHECK_CONTAINS(text_in(json_object_get(event, "args"), "op"), HOSTILE);
        }
        seen->kernels++;
        return;
    }
    cr_assert_str_eq(seen->thread_names[thread], "session");
    if (strcmp(text_in(event, "name"), "run") == 0) {
        seen->run_start = start;
        seen->run_end = end;
        seen->runs++;
    }
}

Test(profile, the_trace_follows_the_trace_event_format) {
    RUN(QUICK_PROFILE, "--upload", "--trace", "trace.json");
    json_t *file = json_load_file("trace.json", JSON_REJECT_DUPLICATES, NULL);
    const json_t *events = json_object_get(file, "traceEvents");
    cr_assert_str_eq(text_in(file, "displayTimeUnit"), "ns");
    trace seen = {0};
    int uploads = 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const json_t *args = json_object_get(event, "args");
        json_int_t thread = json_integer_value(json_object_get(event, "tid"));
        cr_assert(json_integer_value(json_object_get(event, "pid")) == 1 && json_is_object(args));
        cr_assert(thread > 0 && thread < MOST_THREADS);
        if (strcmp(text_in(event, "ph"), "X") == 0) {
            check_complete_event(&seen, event, (int)thread);
            uploads += strcmp(text_in(event, "name"), "upload") == 0;
        } else if (strcmp(text_in(event, "name"), "thread_name") == 0) {
            cr_assert_str_eq(text_in(event, "ph"), "M");
            seen.thread_names[thread] = text_in(args, "name");
        } else {
            cr_assert_str_eq(text_in(event, "ph"), "M");
            cr_assert_str_eq(text_in(event, "name"), "process_name");
            cr_assert_str_eq(text_in(args, "name"), "cpu");
        }
    }
    cr_assert(seen.runs == 3 && uploads == 3 && seen.kernels >= 2 * 3);
    json_decref(file);
}

/* What other programs make of the output */

/* The caller releases what the command has printed. */
static rp_writer output_of(const char *command) {
    char line[1024];
    snprintf(line, sizeof line, "%s >printed 2>complaints", command);
    int code = finish_program(start_program(WORDS("/bin/sh", "-c", line), -1, -1));
    cr_assert_eq(code, 0, "%s failed", command);
    return content_of("printed");
}

static int count_of(const char *text, const char *piece) {
    int count = 0;
    for (const char *at = strstr(text, piece); at; at = strstr(at + 1, piece)) {
        count++;
    }
    return count;
}

Test(profile, a_browser_shows_the_page_with_labels_as_text) {
    if (access(BROWSER, X_OK) != 0) {
        cr_skip_test("chromium-headless-shell is not installed");
    }
    RUN(PROFILE, "--html", "page.html", "--json");
    cr_assert(number_at("roofline/gflops_per_s") > 0 && number_at("roofline/gb_per_s") > 0);
    cr_assert_gt(number_at("kernels/0/of_roofline"), 0);
    /* Containers seldom allow the browser's sandbox. It gets one file of ours, and no network. */
    rp_writer printed = output_of(BROWSER " --no-sandbox --disable-gpu --user-data-dir=browser "
                                          "--disable-background-networking "
                                          "--host-resolver-rules='MAP * ~NOTFOUND' "
                                          "--dump-dom \"file://$PWD/page.html\"");
    const char *document = (const char *)printed.data;
    cr_assert(!strstr(document, "id=\"injected\"") && !strstr(document, "<!--"));
    cr_assert(!strstr(document, "<script") && !strstr(document, "src="));
    cr_assert_eq(count_of(document, "href=\""), count_of(document, "href=\"#k"));
    CHECK_CONTAINS(document,
                   "(\"'&gt;&lt;/title&gt;&lt;/svg&gt;&lt;b id=injected&gt;&amp;lt;\\N\\\"]; "
                   "x [label=%s--&gt;&lt;!--é)</li>");
    cr_assert_eq(count_of(document, "<tr id=\"k"), 2);
    cr_assert_eq(count_of(document, "</details>"), 2);
    cr_assert_eq(count_of(document, "</circle></a>"), 2);
    cr_assert_geq(count_of(document, "</rect></a>"), 2);
    CHECK_CONTAINS(document, "<path class=\"roof\"");
    rp_writer_release(&printed);
}

Test(profile, graphviz_draws_labels_as_text) {
    if (access(GRAPHVIZ, X_OK) != 0) {
        cr_skip_test("graphviz is not installed");
    }
    RUN("reprise", "inspect", "layers.rpg", "--dot");
    overwrite_file("graph.dot", last_output(), strlen(last_output()));
    rp_writer printed = output_of(GRAPHVIZ " -Tjson graph.dot");
    json_t *drawing = json_loads((const char *)printed.data, 0, NULL);
    const json_t *nodes = json_object_get(drawing, "objects");
    cr_assert_eq(json_array_size(nodes), 3 + 3 + 1);
    const json_t *strokes = json_object_get(json_array_get(nodes, 6), "_ldraw_");
    cr_assert_str_eq(text_in(json_array_get(strokes, json_array_size(strokes) - 1), "text"),
                     HOSTILE);
    json_decref(drawing);
    rp_writer_release(&printed);
}
