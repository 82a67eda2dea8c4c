#include "engine/engine.h"

#include "base/arithmetic.h"
#include "engine/options.h"
#include "engine/session.h"

#include <stdlib.h>
#include <string.h>

typedef struct device_kind {
    const char *name;
    rp_status (*open)(const rp_device_options *options, rp_cache *cache, rp_backend **out_backend);
} device_kind;

static const device_kind kinds[] = {
    {"cpu", rp_cpu_open},
    {"reference", rp_reference_open},
};

struct rp_engine {
    atomic_size_t references;
    const device_kind *kind;
    rp_memory memory;
    rp_program_table programs;
    LIST_ENTRY(rp_engine) link;
};

static pthread_mutex_t open_engines_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, rp_engine) open_engines;

const char *rp_engine_device_name(size_t index) {
    return index < RP_COUNT_OF(kinds) ? kinds[index].name : NULL;
}

uint64_t rp_engine_device_live_bytes(size_t index) {
    uint64_t total = 0;
    pthread_mutex_lock(&open_engines_lock);
    for (rp_engine *engine = LIST_FIRST(&open_engines); engine; engine = LIST_NEXT(engine, link)) {
        total += (size_t)(engine->kind - kinds) == index ? rp_engine_live_bytes(engine) : 0;
    }
    pthread_mutex_unlock(&open_engines_lock);
    return total;
}

static const device_kind *find_kind(const char *name) {
    for (size_t index = 0; index < RP_COUNT_OF(kinds); index++) {
        if (strcmp(name, kinds[index].name) == 0) {
            return &kinds[index];
        }
    }
    return NULL;
}

static rp_status missing_device(const char *name) {
    rp_writer names = {0};
    for (size_t index = 0; index < RP_COUNT_OF(kinds); index++) {
        rp_print(&names, "%s%s", index ? ", " : "", kinds[index].name);
    }
    rp_status status =
        names.failed ? rp_out_of_memory()
                     : rp_fail(RP_NOT_FOUND, "there is no device \"%s\"; the local ones are %s",
                               name, (const char *)names.data);
    rp_writer_release(&names);
    return status;
}

rp_status rp_engine_open(const char *name, const rp_device_options *options,
                         rp_engine **out_engine) {
    RP_REQUIRE(name);
    RP_REQUIRE(out_engine);
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    const device_kind *kind = find_kind(name);
    if (!kind) {
        return missing_device(name);
    }
    rp_engine *engine = malloc(sizeof *engine);
    if (!engine) {
        return rp_out_of_memory();
    }
    rp_cache *cache = rp_cache_open(whole.cache, RP_CACHE_DEFAULT_LIMIT);
    rp_backend *backend = NULL;
    rp_status status = kind->open(&whole, cache, &backend);
    if (status) {
        rp_cache_close(cache);
        free(engine);
        return status;
    }
    *engine = (rp_engine){.references = 1, .kind = kind};
    rp_memory_initialize(&engine->memory, whole.memory_limit);
    rp_program_table_initialize(&engine->programs, backend, cache);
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
    engine->programs.backend->api->close(engine->programs.backend);
    rp_cache_close(engine->programs.cache);
    rp_memory_release(&engine->memory);
    free(engine);
}

uint64_t rp_engine_live_bytes(const rp_engine *engine) {
    return engine ? atomic_load(&engine->memory.live_bytes) : 0;
}

rp_status rp_engine_connect(rp_engine *engine, rp_client **out_client) {
    RP_REQUIRE(engine);
    RP_REQUIRE(out_client);
    RP_TRY(rp_session_create(engine, &engine->memory, &engine->programs, out_client));
    atomic_fetch_add(&engine->references, 1);
    return RP_OK;
}
