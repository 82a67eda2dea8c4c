/* Which programs exist, seen through a back end that only counts. */
#include "engine/graph_table.h"
#include "engine/program_table.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

TestSuite(programs, .timeout = 300);

enum {
    SLOW_DIM = 1000, /* its build waits for `may_finish` */
    BAD_DIM = 1001,  /* its build fails */
};

static atomic_int builds;
static atomic_int live_programs;
static sem_t has_started;
static sem_t may_finish;

static rp_status count_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                             rp_build_counts *counts, rp_program **out_program) {
    (void)backend, (void)graph;
    builds++;
    if (dims[0] == BAD_DIM) {
        return rp_fail(RP_UNSUPPORTED, "no code for this");
    }
    if (dims[0] == SLOW_DIM) {
        sem_post(&has_started);
        sem_wait(&may_finish);
    }
    counts->plans_built++;
    live_programs++;
    *out_program = malloc(1);
    return RP_OK;
}

static void count_release(rp_program *program) {
    live_programs--;
    free(program);
}

static const rp_backend_api counting_api = {.build = count_build, .release_program = count_release};
static rp_backend counting = {.api = &counting_api};
static rp_program_table table;
static rp_graph *graph;

static rp_graph *graph_of_three_dims(rp_dtype dtype) {
    rp_ir *ir = ir_begin();
    rp_extent rows = ir_dim(ir, "rows");
    rp_extent columns = ir_dim(ir, "columns");
    rp_value x = ir_input(ir, "x", dtype, RP_SHAPE(rows, columns, ir_dim(ir, "depth")));
    ir_output(ir, "y", ir_op(ir, RP_OP_NEG, LIST(x), LIST()));
    return ir_end(ir);
}

static void open_table(rp_cache *cache) {
    graph = graph_of_three_dims(RP_F32);
    rp_program_table_initialize(&table, &counting, cache);
}

static void close_table(void) {
    rp_program_table_release(&table);
    rp_graph_release(graph);
    cr_assert_eq(live_programs, 0);
}

static rp_status acquire(int64_t rows, rp_shared_program **out_program) {
    rp_build_counts counts = {0};
    return rp_program_table_acquire(&table, graph, (int64_t[]){rows, 1, 1}, &counts, out_program);
}

static void use(int64_t rows) {
    rp_shared_program *program = NULL;
    CHECK_OK(acquire(rows, &program));
    rp_program_table_give_back(&table, program);
}

static void *acquire_slow(void *out_program) {
    return acquire(SLOW_DIM, out_program);
}

Test(programs, racing_sessions_build_once_and_hold_up_no_other_build) {
    enum {
        THREADS = 6
    };
    open_table(NULL);
    sem_init(&has_started, 0, 0);
    sem_init(&may_finish, 0, 0);
    pthread_t threads[THREADS];
    rp_shared_program *programs[THREADS];
    for (int index = 0; index < THREADS; index++) {
        cr_assert_eq(pthread_create(&threads[index], NULL, acquire_slow, &programs[index]), 0);
    }
    sem_wait(&has_started);
    use(1);
    sem_post(&may_finish);
    for (int index = 0; index < THREADS; index++) {
        void *status = NULL;
        pthread_join(threads[index], &status);
        CHECK_OK(status);
        cr_assert_eq(programs[index], programs[0]);
        rp_program_table_give_back(&table, programs[index]);
    }
    cr_assert_eq(builds, 2);
    close_table();
}

Test(programs, a_failed_build_is_not_remembered) {
    open_table(NULL);
    rp_shared_program *program = NULL;
    CHECK_FAILS(acquire(BAD_DIM, &program), RP_UNSUPPORTED, "no code");
    CHECK_FAILS(acquire(BAD_DIM, &program), RP_UNSUPPORTED, "no code");
    cr_assert_eq(builds, 2);
    close_table();
}

Test(programs, only_idle_programs_go_and_the_least_recently_used_first) {
    open_table(NULL);
    rp_shared_program *held = NULL;
    CHECK_OK(acquire(0, &held));
    for (int rows = 2; rows < 300; rows++) {
        use(rows);
        use(1);
    }
    cr_assert_eq(builds, 300);
    cr_assert_eq(live_programs, RP_MAX_IDLE_PROGRAMS + 1);
    use(0);
    cr_assert_eq(builds, 300);
    use(2);
    cr_assert_eq(builds, 301);
    rp_program_table_give_back(&table, held);
    close_table();
}

Test(programs, a_built_graph_is_recalled_from_the_cache_but_only_under_its_own_id) {
    rp_cache *cache = rp_cache_open(scratch_path("cache.db"), RP_CACHE_DEFAULT_LIMIT);
    open_table(cache);
    rp_graph *recalled = NULL;
    CHECK_FAILS(rp_program_table_recall_graph(&table, graph->id, &recalled), RP_NOT_FOUND,
                rp_graph_id_format(graph->id).text);
    use(1);
    CHECK_OK(rp_program_table_recall_graph(&table, graph->id, &recalled));
    cr_assert_str_eq(rp_graph_slot(recalled, RP_SLOT_INPUT, 0).type, "f32[rows, columns, depth]");
    rp_graph_release(recalled);

    rp_graph *other = graph_of_three_dims(RP_I32);
    rp_cache_entry misfiled = {.kind = RP_CACHE_GRAPH, .content = other->bytes};
    memcpy(&misfiled.key, &graph->id, sizeof misfiled.key);
    rp_cache_put(cache, &misfiled, 1);
    CHECK_FAILS(rp_program_table_recall_graph(&table, graph->id, &recalled), RP_CORRUPT,
                "another graph");
    rp_graph_release(other);
    close_table();
    rp_cache_close(cache);
}

Test(programs, four_choices_are_specialised_and_then_the_dims_that_varied_vary) {
    static const struct {
        int64_t bound[3];
        int64_t built[3];
    } steps[] = {
        {{1, 5, 7}, {1, 5, 7}},
        {{2, 5, 7}, {2, 5, 7}},
        {{1, 5, 7}, {1, 5, 7}},
        {{3, 5, 7}, {3, 5, 7}},
        {{0, 5, 7}, {0, 5, 7}},
        {{9, 5, 7}, {RP_VARIES, 5, 7}},
        {{2, 5, 7}, {2, 5, 7}},
        {{1, 6, 7}, {RP_VARIES, RP_VARIES, 7}},
        {{9, 5, 7}, {RP_VARIES, RP_VARIES, 7}},
    };
    graph = graph_of_three_dims(RP_F32);
    rp_graph_table graphs;
    rp_graph_table_initialize(&graphs);
    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        CHECK_OK(rp_graph_table_register(&graphs, graph));
        rp_known_graph *known = rp_graph_table_find(&graphs, graph->id);
        cr_assert_arr_eq(rp_known_graph_specialise(known, steps[step].bound), steps[step].built,
                         sizeof steps[step].built, "at step %zu", step);
        CHECK_OK(rp_graph_table_unregister(&graphs, graph->id));
    }
    rp_graph_table_release(&graphs);
    rp_graph_release(graph);
}

Test(programs, a_session_forgets_old_graphs_that_nothing_holds) {
    rp_graph_table graphs;
    rp_graph_table_initialize(&graphs);
    for (int size = 0; size < 1100; size++) {
        rp_ir *ir = ir_begin();
        ir_output(ir, "y", ir_input(ir, "x", RP_F32, RP_SHAPE(size)));
        graph = ir_end(ir);
        CHECK_OK(rp_graph_table_register(&graphs, graph));
        CHECK_OK(rp_graph_table_unregister(&graphs, graph->id));
        rp_graph_release(graph);
    }
    cr_assert_eq(graphs.idle_count, 1024);
    rp_graph_table_release(&graphs);
}
