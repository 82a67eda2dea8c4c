#include "engine/custom.h"

#include "engine/options.h"
#include "graph/custom.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

typedef struct entry {
    rp_custom_definition definition;
    size_t borrowers;
    LIST_ENTRY(entry) link;
    char id[];
} entry;

/* The lock guards the list and the counts, and is never held while an application's code runs. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t given_back = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, entry) entries;

static _Thread_local size_t borrowed_here;
static _Thread_local bool in_handler;

static entry *find(const char *id) {
    entry *found = LIST_FIRST(&entries);
    while (found && strcmp(found->id, id) != 0) {
        found = LIST_NEXT(found, link);
    }
    return found;
}

rp_status rp_custom_register(const char *id, const rp_custom_definition *definition) {
    RP_TRY(rp_custom_id_check(id));
    RP_REQUIRE(definition);
    rp_custom_definition whole;
    RP_TRY(rp_sized_struct_read("rp_custom_definition", definition, &whole, sizeof whole));
    if (!whole.handler && !whole.cuda_handler && !whole.gradient) {
        return rp_fail(RP_INVALID_ARGUMENT, "the custom op \"%s\" has no handler and no gradient",
                       id);
    }
    size_t id_size = strlen(id) + 1;
    entry *added = calloc(1, sizeof *added + id_size);
    if (!added) {
        return rp_out_of_memory();
    }
    added->definition = whole;
    memcpy(added->id, id, id_size);
    pthread_mutex_lock(&lock);
    bool taken = find(id) != NULL;
    if (!taken) {
        LIST_INSERT_HEAD(&entries, added, link);
    }
    pthread_mutex_unlock(&lock);
    if (taken) {
        free(added);
        return rp_fail(RP_INVALID_ARGUMENT, "the custom op \"%s\" is registered already", id);
    }
    return RP_OK;
}

rp_status rp_custom_unregister(const char *id) {
    RP_TRY(rp_custom_id_check(id));
    if (borrowed_here > 0) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "\"%s\" cannot be unregistered from inside a custom op or its gradient", id);
    }
    pthread_mutex_lock(&lock);
    entry *removed = find(id);
    if (removed) {
        LIST_REMOVE(removed, link);
    }
    while (removed && removed->borrowers > 0) {
        pthread_cond_wait(&given_back, &lock);
    }
    pthread_mutex_unlock(&lock);
    if (!removed) {
        return rp_fail(RP_NOT_FOUND, "no custom op \"%s\" is registered", id);
    }
    free(removed);
    return RP_OK;
}

const rp_custom_definition *rp_custom_borrow(const char *id) {
    pthread_mutex_lock(&lock);
    entry *found = find(id);
    if (found) {
        found->borrowers++;
        borrowed_here++;
    }
    pthread_mutex_unlock(&lock);
    return found ? &found->definition : NULL;
}

void rp_custom_give_back(const rp_custom_definition *definition) {
    if (!definition) {
        return;
    }
    pthread_mutex_lock(&lock);
    borrowed_here--;
    if (--((entry *)definition)->borrowers == 0) {
        pthread_cond_broadcast(&given_back);
    }
    pthread_mutex_unlock(&lock);
}

void rp_custom_describe(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node,
                        rp_array *out_arrays) {
    for (uint32_t i = 0; i < node->operand_count; i++) {
        const rp_type *type = rp_ir_type(ir, node->operands[i]);
        out_arrays[i].dtype = type->dtype;
        out_arrays[i].shape = rp_sizes_shape(sizes, type);
    }
}

/* A caller that looks only at the code must not take an error for a success. */
static rp_status with_error_code(rp_status status) {
    if (!status || rp_status_code(status) != RP_CODE_OK) {
        return status;
    }
    rp_status coded = rp_fail(RP_INVALID_ARGUMENT, "%s", rp_status_message(status));
    rp_status_free(status);
    return coded;
}

bool rp_custom_has_cuda_handler(const rp_node *node) {
    const rp_custom_definition *definition = rp_custom_borrow(rp_custom_id_of(node).text);
    bool has = definition && definition->cuda_handler;
    rp_custom_give_back(definition);
    return has;
}

rp_status rp_custom_run(const rp_node *node, const char *device, void *stream,
                        const rp_array *arrays) {
    rp_custom_id id = rp_custom_id_of(node);
    const rp_custom_definition *definition = rp_custom_borrow(id.text);
    const rp_custom_definition *handlers = definition ? definition : &(rp_custom_definition){0};
    rp_custom_handler handler = stream ? handlers->cuda_handler : handlers->handler;
    if (!handler) {
        const char *but = handlers->cuda_handler ? ", but for CUDA devices" : "";
        rp_custom_give_back(definition);
        return rp_fail(RP_NOT_FOUND, "the device's process has no handler with this id%s", but);
    }
    const rp_custom_call call = {
        .id = id.text,
        .device = device,
        .context = definition->context,
        .inputs = arrays,
        .input_count = rp_node_input_count(node),
        .outputs = arrays + rp_node_input_count(node),
        .output_count = rp_custom_result_count(node),
        .stream = stream,
    };
    rp_handler_enter();
    rp_status status = rp_handler_leave(handler(&call));
    rp_custom_give_back(definition);
    return status;
}

void rp_handler_enter(void) {
    in_handler = true;
}

rp_status rp_handler_leave(rp_status status) {
    in_handler = false;
    return with_error_code(status);
}

rp_status rp_refuse_handlers(void) {
    return in_handler ? rp_fail(RP_INVALID_ARGUMENT, "a handler cannot use a device") : RP_OK;
}
