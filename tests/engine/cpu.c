/* The CPU device's own parts: its keys, its loader, its threads. */
#include "engine/cpu/program.h"

#include "base/arithmetic.h"
#include "compiler/generate.h"
#include "reprise/explain.h"
#include "tests/support/builder.h"
#include "tests/support/devices.h"

#include <elf.h>
#include <fenv.h>
#include <string.h>
#include <unistd.h>

TestSuite(cpu, .timeout = 300);

static rp_graph *graph_of(rp_op op) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(3));
    ir_output(ir, "y", ir_op(ir, op, LIST(x), LIST()));
    return ir_end(ir);
}

/* Builds without running, so the target need not be one that runs here. */
static rp_build_counts build_with(rp_cache *cache, const char *target, const char *hash) {
    rp_cpu cpu = {.supplier = {.cache = cache, .compiler_hash = hash, .threads = 1}};
    rp_graph *graph = graph_of(RP_OP_EXP);
    rp_build_counts counts = {0};
    rp_program *program = NULL;
    CHECK_OK(rp_target_find(target, &cpu.supplier.target));
    CHECK_OK(rp_cpu_build(&cpu.base, graph, NULL, &counts, &program));
    rp_cpu_release_program(program);
    rp_graph_release(graph);
    return counts;
}

Test(cpu, code_from_another_compiler_or_for_another_target_is_a_miss) {
    rp_cache *cache = rp_cache_open(scratch_path("cache.db"), RP_CACHE_DEFAULT_LIMIT);
    cr_assert_eq(build_with(cache, NULL, "old").kernels_compiled, 1);
    cr_assert_eq(build_with(cache, NULL, "old").plans_built, 0);
    cr_assert_eq(build_with(cache, NULL, "new").kernels_compiled, 1);
#ifdef __x86_64__
    cr_assert_eq(build_with(cache, "x86-64-v4", "same").kernels_compiled, 1);
    cr_assert_eq(build_with(cache, "x86-64-v3", "same").kernels_compiled, 1);
#endif
    rp_cache_close(cache);
}

/* Also gives the keys of the kernel and of its plan. */
static rp_writer object_of(rp_op op, rp_cache_key out_keys[2]) {
    rp_graph *graph = graph_of(op);
    rp_compile_request request = {.graph = graph, .compiler_hash = rp_compiler_hash};
    rp_arena arena = {0};
    rp_compiled compiled;
    rp_writer code = {0};
    CHECK_OK(rp_target_find(NULL, &request.target));
    CHECK_OK(rp_compile(&request, &arena, &compiled));
    CHECK_OK(rp_generate(&(rp_generation){compiled.kernels.items, &code}, 1, request.target,
                         RP_CODE_OBJECT, 1));
    const rp_key keys[] = {compiled.plan.kernels.items[0], rp_plan_key(&request)};
    memcpy(out_keys, keys, sizeof keys);
    rp_arena_release(&arena);
    rp_graph_release(graph);
    return code;
}

Test(cpu, cached_content_that_cannot_be_loaded_is_built_again) {
    rp_cache *cache = rp_cache_open(scratch_path("cache.db"), RP_CACHE_DEFAULT_LIMIT);
    rp_cache_key keys[2];
    rp_writer code = object_of(RP_OP_EXP, keys);
    setenv("REPRISE_LOG", "error", 1);
    build_with(cache, NULL, rp_compiler_hash);
    for (int i = 0; i < 2; i++) {
        rp_cache_put(
            cache,
            &(rp_cache_entry){i ? RP_CACHE_PLAN : RP_CACHE_KERNEL, keys[i], {code.data, 100}}, 1);
        cr_assert_eq(build_with(cache, NULL, rp_compiler_hash).plans_built, 1);
        cr_assert_eq(build_with(cache, NULL, rp_compiler_hash).plans_built, 0);
    }
    rp_writer_release(&code);
    rp_cache_close(cache);
}

static rp_status try_load(const uint8_t *data, size_t size) {
    rp_image image = {0};
    rp_kernel_function *function = NULL;
    rp_status status = rp_image_load(&(rp_bytes){data, size}, 1, &image, &function);
    rp_image_release(&image);
    return status;
}

Test(cpu, the_loader_refuses_other_imports_and_survives_any_damage) {
    rp_writer code = object_of(RP_OP_SIN, (rp_cache_key[2]){0});
    CHECK_OK(try_load(code.data, code.size));
    for (size_t i = 0; i < code.size; i++) {
        CHECK_FAILS(try_load(code.data, i), RP_INTERNAL_ERROR, "cannot be loaded");
        code.data[i] ^= 0xff;
        rp_status_free(try_load(code.data, code.size));
        code.data[i] ^= 0xff;
    }
    memcpy(memmem(code.data, code.size, "sinf", 5), "exit", 5);
    CHECK_FAILS(try_load(code.data, code.size), RP_INTERNAL_ERROR,
                "symbol that kernels may not use");
    rp_writer_release(&code);
}

Test(cpu, the_loader_refuses_a_function_outside_the_code) {
    rp_writer code = object_of(RP_OP_EXP, (rp_cache_key[2]){0});
    const Elf64_Shdr *sections = (Elf64_Shdr *)(code.data + ((Elf64_Ehdr *)code.data)->e_shoff);
    const Elf64_Shdr *table = sections;
    while (table->sh_type != SHT_SYMTAB) {
        table++;
    }
    Elf64_Sym *function = (Elf64_Sym *)(code.data + table->sh_offset);
    while (ELF64_ST_TYPE(function->st_info) != STT_FUNC) {
        function++;
    }
    function->st_value = sections[function->st_shndx].sh_size;
    CHECK_FAILS(try_load(code.data, code.size), RP_INTERNAL_ERROR, "it has no function");
    rp_writer_release(&code);
}

Test(cpu, loaded_code_is_not_writable) {
    rp_writer code = object_of(RP_OP_EXP, (rp_cache_key[2]){0});
    rp_image image = {0};
    rp_kernel_function *function = NULL;
    CHECK_OK(rp_image_load(&(rp_bytes){code.data, code.size}, 1, &image, &function));
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    cr_assert_eq(write(ends[1], image.pages, 1), 1);
    cr_assert_eq(read(ends[0], image.pages, 1), -1);
    rp_image_release(&image);
    rp_writer_release(&code);
}

enum {
    THREADS = 5,
    ITEMS = 23
};

static void count_item(void *counts, uint32_t item, int thread) {
    ((int *)counts)[item] += thread >= 0 && thread < THREADS;
}

Test(cpu, the_pool_runs_each_item_once_whether_its_threads_are_awake_or_asleep) {
    enum {
        JOBS = 5000
    };
    int counts[ITEMS] = {0};
    rp_pool *pool = NULL;
    CHECK_OK(rp_pool_create(THREADS, &pool));
    cr_assert(rp_pool_try_borrow(pool));
    cr_assert_not(rp_pool_try_borrow(pool));
    for (int job = 0; job < JOBS; job++) {
        rp_pool_run(pool, (rp_job){count_item, counts,
                                   (const uint32_t[THREADS + 1]){0, 1, 1, 9, 20, ITEMS}});
        if (job % 500 == 0) {
            usleep(5000);
        }
    }
    for (int item = 0; item < ITEMS; item++) {
        cr_assert_eq(counts[item], JOBS);
    }
    rp_pool_release(pool);
}

Test(cpu, a_bad_thread_count_or_target_is_an_error) {
    static const char *const settings[] = {"0", "-2", "two", "2x", "99999999999999999999"};
    rp_device *device = NULL;
    for (size_t i = 0; i < RP_COUNT_OF(settings); i++) {
        setenv("REPRISE_THREADS", settings[i], 1);
        CHECK_FAILS(rp_device_open("cpu", NULL, &device), RP_INVALID_ARGUMENT, "REPRISE_THREADS",
                    settings[i]);
    }
    rp_device_options options = {.size = sizeof options, .threads = 1};
    options.target = rp_target_runs_here("aarch64") ? "x86-64-v2" : "aarch64";
    CHECK_FAILS(rp_device_open("cpu", &options, &device), RP_UNSUPPORTED, options.target);
}

Test(cpu, the_applications_rounding_mode_changes_no_result_and_is_kept) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", NULL, &device));
    rp_replay *replay = replay_of(device, graph_of(RP_OP_SQRT));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 2);
    fesetround(FE_UPWARD);
    CHECK_OK(rp_replay_run(replay));
    volatile float tiny = 3e-30F;
    cr_assert_gt(1 + tiny, 1);
    fesetround(FE_TONEAREST);
    CHECK_READS(replay, "y", 0x1.6a09e6p0, 0x1.6a09e6p0, 0x1.6a09e6p0);
    rp_replay_release(replay);
    rp_device_release(device);
}
