/* The life of a device, and the process's list of those that are open.
 *
 * The list's lock is never held while a client is called. So two threads that open one name may
 * both connect; the second to finish closes its own session and takes the first's. */
#include "base/status.h"
#include "capture/device.h"
#include "capture/device_options.h"
#include "capture/streams.h"
#include "engine/custom.h"
#include "engine/engine.h"
#include "engine/options.h"
#include "server/remote.h"

#include <stdlib.h>
#include <string.h>

/* The list keeps no device alive. A registered one has a reference for as long as it is `named`. */
static struct {
    pthread_mutex_t lock;
    LIST_HEAD(, rp_device) devices;
    uint64_t seed;
    uint64_t seedings; /* calls of rp_seed_all */
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void destroy(rp_device *device) {
    if (device->client) {
        device->client->api->close(device->client);
    }
    rp_streams_release(device->streams);
    rp_device_options_release(&device->options);
    pthread_mutex_destroy(&device->types_lock);
    free(device);
}

/* A device without options or a client. NULL without memory. */
static rp_device *create(const char *name, rp_device_kind kind) {
    size_t name_size = strlen(name) + 1;
    rp_device *device = calloc(1, sizeof *device + name_size);
    if (device) {
        atomic_init(&device->references, 1);
        pthread_mutex_init(&device->types_lock, NULL);
        memcpy(device->name, name, name_size);
        device->kind = kind;
    }
    return device;
}

static rp_status configure(rp_device *device, const rp_device_options *options) {
    device->named = !options->separate;
    RP_TRY(rp_device_options_copy(options, &device->options));
    return rp_streams_create(options->queue_length, &device->streams);
}

static void attach(rp_device *device, rp_client *session) {
    rp_gate_initialize(&device->gate, session);
    device->client = &device->gate.client;
}

rp_device *rp_device_retain(rp_device *device) {
    atomic_fetch_add(&device->references, 1);
    return device;
}

void rp_device_release(rp_device *device) {
    if (device && atomic_fetch_sub(&device->references, 1) == 1) {
        pthread_mutex_lock(&process.lock);
        LIST_REMOVE(device, link);
        pthread_mutex_unlock(&process.lock);
        destroy(device);
    }
}

/* Under the lock. False if the last reference has gone, and the device is about to. */
static bool try_retain(rp_device *device) {
    size_t count = atomic_load(&device->references);
    while (count > 0 && !atomic_compare_exchange_weak(&device->references, &count, count + 1)) {
    }
    return count > 0;
}

/* Under the lock. Gives a reference to the device that has the name, or NULL. */
static rp_device *find(const char *name) {
    for (rp_device *device = LIST_FIRST(&process.devices); device;
         device = LIST_NEXT(device, link)) {
        if (!device->named || strcmp(device->name, name) != 0) {
            continue;
        }
        if (device->kind == RP_DEVICE_REMOTE && rp_remote_is_lost(device->gate.session)) {
            device->named = false;
        } else if (try_retain(device)) {
            return device;
        }
    }
    return NULL;
}

/* Gives the device the process's seed and lists it, unless its name has been taken: `out_holder` is
 * then a reference to the device that has it. */
static rp_status publish(rp_device *device, rp_device **out_holder) {
    for (uint64_t seen = 0;;) {
        pthread_mutex_lock(&process.lock);
        rp_random_state state = {.seed = process.seed};
        bool seeded = seen == process.seedings;
        seen = process.seedings;
        *out_holder = device->named ? find(device->name) : NULL;
        if (seeded && !*out_holder) {
            LIST_INSERT_HEAD(&process.devices, device, link);
        }
        pthread_mutex_unlock(&process.lock);
        if (seeded || *out_holder) {
            return RP_OK;
        }
        RP_TRY(device->client->api->seed(device->client, state));
    }
}

static bool is_url(const char *name) {
    return strstr(name, "://");
}

/* The name of an option that is set and that a server's device takes from the server, or NULL. */
static const char *local_option(const rp_device_options *options) {
    return options->memory_limit   ? "memory_limit"
           : options->bundle_count ? "bundles"
           : options->no_jit       ? "no_jit"
           : options->tf32         ? "tf32"
                                   : NULL;
}

static rp_status connect_to(const char *name, const rp_device_options *options,
                            rp_client **out_session) {
    if (is_url(name)) {
        if (local_option(options)) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s: only the server can set its %s", name,
                           local_option(options));
        }
        return rp_remote_connect(name, options, out_session);
    }
    rp_engine *engine = NULL;
    RP_TRY(rp_engine_open(name, options, &engine));
    rp_status status = rp_engine_connect(engine, out_session);
    rp_engine_release(engine);
    return status;
}

/* Gives a new device, or one that another thread has opened in the meantime. */
static rp_status open_anew(const char *name, const rp_device_options *options,
                           rp_device **out_device) {
    rp_device *device = create(name, is_url(name) ? RP_DEVICE_REMOTE : RP_DEVICE_LOCAL);
    if (!device) {
        return rp_out_of_memory();
    }
    rp_client *session = NULL;
    rp_device *holder = NULL;
    rp_status status = configure(device, options);
    status = status ? status : connect_to(name, options, &session);
    if (!status) {
        attach(device, session);
        status = publish(device, &holder);
    }
    if (status || holder) {
        destroy(device);
        device = holder;
    }
    *out_device = device;
    return status;
}

static rp_status check_sharing(const rp_device *device, const rp_device_options *options) {
    if (options->separate && device->kind == RP_DEVICE_REGISTERED) {
        return rp_fail(RP_UNSUPPORTED, "\"%s\" is a registered client, which is a single session",
                       device->name);
    }
    return rp_status_prefix(rp_device_options_agree(&device->options, options),
                            "\"%s\" is open already, and only a separate session can differ",
                            device->name);
}

/* A registered client is the only session that its name can give. */
static bool can_serve_again(rp_device *device, const rp_device_options *options) {
    if (device->kind == RP_DEVICE_REGISTERED) {
        return true;
    }
    return !options->separate &&
           (device->kind == RP_DEVICE_LOCAL || rp_remote_revive(device->gate.session));
}

rp_status rp_device_open(const char *name, const rp_device_options *options,
                         rp_device **out_device) {
    RP_REQUIRE(name);
    RP_REQUIRE(out_device);
    RP_TRY(rp_refuse_handlers());
    rp_device_options whole;
    RP_TRY(rp_device_options_read(options, &whole));
    pthread_mutex_lock(&process.lock);
    rp_device *device = find(name);
    pthread_mutex_unlock(&process.lock);
    if (device && !can_serve_again(device, &whole)) {
        rp_device_release(device);
        device = NULL;
    }
    rp_status status = device ? RP_OK : open_anew(name, &whole, &device);
    if (!device) {
        return status;
    }
    status = check_sharing(device, &whole);
    if (status) {
        rp_device_release(device);
        return status;
    }
    *out_device = device;
    return RP_OK;
}

static rp_status check_name(const char *name) {
    bool reserved = !*name || is_url(name) || rp_engine_owns_name(name);
    return reserved ? rp_fail(RP_INVALID_ARGUMENT,
                              "the name \"%s\" is empty, a URL, or taken by a local device", name)
                    : RP_OK;
}

rp_status rp_device_register(const char *name, rp_client *client) {
    RP_REQUIRE(name);
    RP_REQUIRE(client);
    RP_REQUIRE(client->api);
    RP_TRY(check_name(name));
    if (client->api->size < sizeof client->api->size) {
        return rp_fail(RP_INVALID_ARGUMENT, "an rp_client_api has a size of %zu",
                       client->api->size);
    }
    rp_device *device = create(name, RP_DEVICE_REGISTERED);
    if (!device) {
        return rp_out_of_memory();
    }
    attach(device, client);
    rp_device *holder = NULL;
    rp_status status = configure(device, &(rp_device_options){0});
    status = status ? status : publish(device, &holder);
    if (holder) {
        rp_device_release(holder);
        status = rp_fail(RP_INVALID_ARGUMENT, "the name \"%s\" is taken by another client", name);
    }
    if (status) {
        device->client = NULL; /* it stays the caller's */
        destroy(device);
    }
    return status;
}

rp_status rp_device_unregister(const char *name) {
    RP_REQUIRE(name);
    pthread_mutex_lock(&process.lock);
    rp_device *device = find(name);
    bool registered = device && device->kind == RP_DEVICE_REGISTERED;
    if (registered) {
        device->named = false;
        atomic_fetch_sub(&device->references, 1);
    }
    pthread_mutex_unlock(&process.lock);
    rp_device_release(device);
    return registered ? RP_OK : rp_fail(RP_NOT_FOUND, "no client is registered as \"%s\"", name);
}

/* Sets the seed of later devices, and gives a reference to each present one, with NULL after the
 * last. NULL, and no change, without memory. */
static rp_device **begin_seeding(uint64_t seed) {
    pthread_mutex_lock(&process.lock);
    size_t count = 0;
    for (rp_device *device = LIST_FIRST(&process.devices); device;
         device = LIST_NEXT(device, link)) {
        count++;
    }
    rp_device **devices = calloc(count + 1, sizeof(rp_device *));
    if (devices) {
        process.seed = seed;
        process.seedings++;
        count = 0;
        for (rp_device *device = LIST_FIRST(&process.devices); device;
             device = LIST_NEXT(device, link)) {
            if (try_retain(device)) {
                devices[count++] = device;
            }
        }
    }
    pthread_mutex_unlock(&process.lock);
    return devices;
}

rp_status rp_seed_all(uint64_t seed) {
    /* Of two calls at once, the same one must come last on every device. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    RP_TRY(rp_refuse_handlers());
    pthread_mutex_lock(&turn);
    rp_device **devices = begin_seeding(seed);
    rp_status first = devices ? RP_OK : rp_out_of_memory();
    for (size_t i = 0; devices && devices[i]; i++) {
        rp_status status = rp_device_seed(devices[i], seed);
        if (first) {
            rp_status_free(status);
        } else {
            first = rp_status_prefix(status, "seeding \"%s\"", devices[i]->name);
        }
        rp_device_release(devices[i]);
    }
    pthread_mutex_unlock(&turn);
    free((void *)devices);
    return first;
}
