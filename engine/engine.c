#include "engine/engine.h"

#include "base/arithmetic.h"
#include "engine/hosting.h"
#include "engine/options.h"
#include "engine/session.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct device_kind {
    const char *name;
    rp_backend_opener *open;
    rp_status (*count)(int *out_count); /* NULL if there is one device, whose name has no index */
    bool runs_plans;                    /* its back end is an rp_supplied_backend */
} device_kind;

static const device_kind kinds[] = {
    {"cpu", rp_cpu_open, NULL, true},
    {"reference", rp_reference_open, NULL, false},
    {"cuda", rp_cuda_open, rp_cuda_count, true},
};

struct rp_engine {
    atomic_size_t references;
    const device_kind *kind;
    int index;
    rp_memory memory;
    rp_program_table programs;
    LIST_ENTRY(rp_engine) link;
};

static pthread_mutex_t open_engines_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, rp_engine) open_engines;

static rp_device_info name_device(const device_kind *kind, int index) {
    rp_device_info device = {0};
    snprintf(device.name, sizeof device.name, kind->count ? "%s:%d" : "%s", kind->name, index);
    return device;
}

/* A device has only one spelling, so that opening a name twice can give the same one. */
static const device_kind *find_kind(const char *name, int *out_index) {
    const char *colon = strchr(name, ':');
    long index = colon ? strtol(colon + 1, NULL, 10) : 0;
    *out_index = (int)rp_clamp_i64(index, 0, INT_MAX);
    for (const device_kind *kind = kinds; kind < kinds + RP_COUNT_OF(kinds); kind++) {
        if (strcmp(name, name_device(kind, *out_index).name) == 0) {
            return kind;
        }
    }
    return NULL;
}

bool rp_engine_owns_name(const char *name) {
    return find_kind(name, &(int){0}) != NULL;
}

static uint64_t live_bytes_of(const device_kind *kind, int index) {
    uint64_t total = 0;
    pthread_mutex_lock(&open_engines_lock);
    for (rp_engine *engine = LIST_FIRST(&open_engines); engine; engine = LIST_NEXT(engine, link)) {
        total += engine->kind == kind && engine->index == index ? rp_engine_live_bytes(engine) : 0;
    }
    pthread_mutex_unlock(&open_engines_lock);
    return total;
}

/* Opening one of a kind that has none gives the reason. */
static int count_devices(const device_kind *kind) {
    int count = 1;
    rp_status status = kind->count ? kind->count(&count) : RP_OK;
    count = status ? 0 : count;
    rp_status_free(status);
    return count;
}

rp_status rp_engine_list(rp_device_info **out_devices, size_t *out_count) {
    rp_writer list = {0};
    for (const device_kind *kind = kinds; kind < kinds + RP_COUNT_OF(kinds); kind++) {
        for (int index = 0, count = count_devices(kind); index < count; index++) {
            rp_device_info device = name_device(kind, index);
            device.live_bytes = live_bytes_of(kind, index);
            rp_write(&list, &device, sizeof device);
        }
    }
    if (list.failed) {
        rp_writer_release(&list);
        return rp_out_of_memory();
    }
    *out_devices = (rp_device_info *)list.data;
    *out_count = list.size / sizeof **out_devices;
    return RP_OK;
}

rp_status rp_engine_open(const char *name, const rp_device_options *options,
                         rp_engine **out_engine) {
    RP_REQUIRE(name);
    RP_REQUIRE(out_engine);
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    int index = 0;
    const device_kind *kind = find_kind(name, &index);
    if (!kind) {
        return rp_fail(RP_NOT_FOUND,
                       "there is no device \"%s\"; the local ones are cpu, reference and cuda:N",
                       name);
    }
    rp_engine *engine = malloc(sizeof *engine);
    if (!engine) {
        return rp_out_of_memory();
    }
    rp_cache *cache = rp_cache_open(whole.cache, RP_CACHE_DEFAULT_LIMIT);
    rp_backend *backend = NULL;
    rp_status status = kind->open(index, &whole, cache, &backend);
    if (status) {
        rp_cache_close(cache);
        free(engine);
        return status;
    }
    *engine = (rp_engine){.references = 1, .kind = kind, .index = index};
    rp_memory_initialize(&engine->memory, backend->medium, whole.memory_limit);
    rp_program_table_initialize(&engine->programs, backend, cache);
    if (kind->runs_plans) {
        engine->programs.supplier = &((rp_supplied_backend *)backend)->supplier;
        assert(engine->programs.supplier->compiler_hash == rp_compiler_hash);
    }
    pthread_mutex_lock(&open_engines_lock);
    LIST_INSERT_HEAD(&open_engines, engine, link);
    pthread_mutex_unlock(&open_engines_lock);
    *out_engine = engine;
    return RP_OK;
}

void rp_engine_release(rp_engine *engine) {
    if (!engine || atomic_fetch_sub(&engine->references, 1) > 1) {
        return;
    }
    pthread_mutex_lock(&open_engines_lock);
    LIST_REMOVE(engine, link);
    pthread_mutex_unlock(&open_engines_lock);
    rp_program_table_release(&engine->programs);
    rp_memory_release(&engine->memory);
    engine->programs.backend->api->close(engine->programs.backend);
    rp_cache_close(engine->programs.cache);
    free(engine);
}

uint64_t rp_engine_live_bytes(const rp_engine *engine) {
    return engine ? atomic_load(&engine->memory.live_bytes) : 0;
}

/* Whatever the block is to replace is still alive, and earlier requests may need memory yet. */
rp_block *rp_engine_reserve(rp_engine *engine, size_t size) {
    rp_memory *memory = &engine->memory;
    rp_block *block = NULL;
    if (memory->medium->is_host && size <= (memory->limit - memory->live_bytes) / 8) {
        rp_status_free(rp_block_create(memory, size, &block));
    }
    return block;
}

rp_status rp_engine_connect(rp_engine *engine, rp_client **out_client) {
    RP_REQUIRE(engine);
    RP_REQUIRE(out_client);
    RP_TRY(rp_session_create(engine, &engine->memory, &engine->programs, out_client));
    atomic_fetch_add(&engine->references, 1);
    return RP_OK;
}
