#include "cli/bundles.h"

#include "cli/slots.h"
#include "common/report.h"

#include <stdio.h>
#include <string.h>

size_t bundle_next_graph(const rp_bundle *bundle, size_t plan) {
    rp_graph_id id = rp_bundle_plan(bundle, plan).graph;
    while (++plan < rp_bundle_plan_count(bundle) &&
           same_graph_id(rp_bundle_plan(bundle, plan).graph, id)) {
    }
    return plan;
}

/* These three give NULL if any part of their result cannot be made. */

static json_t *describe_plan(const rp_graph *graph, rp_plan_info plan) {
    json_t *dims = json_object();
    for (size_t i = 0; i < plan.dim_count; i++) {
        json_t *value = plan.dims[i] == RP_VARIES ? json_null() : json_integer(plan.dims[i]);
        if (json_object_set_new(dims, rp_graph_slot(graph, RP_SLOT_DIM, i).name, value) != 0) {
            json_decref(dims);
            return NULL;
        }
    }
    return json_pack("{s:s?, s:o}", "target", plan.target, "dims", dims);
}

static json_t *describe_with_plans(const rp_bundle *bundle, size_t first, const rp_graph *graph) {
    json_t *description = describe_graph(graph);
    json_t *plans = json_array();
    int failed = 0;
    for (size_t i = first, end = bundle_next_graph(bundle, first); i < end; i++) {
        failed |= json_array_append_new(plans, describe_plan(graph, rp_bundle_plan(bundle, i)));
    }
    if (json_object_set_new(description, "plans", plans) != 0 || failed) {
        json_decref(description);
        return NULL;
    }
    return description;
}

static json_t *describe_targets(const rp_bundle *bundle) {
    json_t *targets = json_array();
    for (size_t i = 0; targets && i < rp_bundle_plan_count(bundle); i++) {
        const char *target = rp_bundle_plan(bundle, i).target;
        bool is_new = target;
        for (size_t k = 0; is_new && k < json_array_size(targets); k++) {
            is_new = strcmp(json_string_value(json_array_get(targets, k)), target) != 0;
        }
        if (is_new && json_array_append_new(targets, json_string(target)) != 0) {
            json_decref(targets);
            return NULL;
        }
    }
    return targets;
}

static rp_status describe_graphs(const rp_bundle *bundle, json_t *graphs) {
    for (size_t i = 0; i < rp_bundle_plan_count(bundle); i = bundle_next_graph(bundle, i)) {
        rp_graph *graph = NULL;
        RP_TRY(rp_bundle_graph(bundle, rp_bundle_plan(bundle, i).graph, &graph));
        int failed = json_array_append_new(graphs, describe_with_plans(bundle, i, graph));
        rp_graph_release(graph);
        if (failed) {
            return out_of_memory();
        }
    }
    return RP_OK;
}

rp_status describe_bundle(const rp_bundle *bundle, json_t **out_description) {
    rp_plan_info first = rp_bundle_plan(bundle, 0);
    *out_description = json_pack("{s:o, s:o, s:I, s:[]}", "targets", describe_targets(bundle),
                                 "plan_abi", first.target ? json_integer(first.abi) : json_null(),
                                 "kernels", (json_int_t)rp_bundle_kernel_count(bundle), "graphs");
    return *out_description ? describe_graphs(bundle, json_object_get(*out_description, "graphs"))
                            : out_of_memory();
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_dims(json_t *dims) {
    const char *joint = "";
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (dims, name, value) {
        if (json_is_null(value)) {
            printf("%sany %s", joint, name);
        } else {
            printf("%s%s = %lld", joint, name, json_integer_value(value));
        }
        joint = ", ";
    }
    printf("%s:", *joint ? "" : "no dims");
}

static void print_graph(const json_t *graph) {
    printf("graph %s, %lld ops", text_of(graph, "graph_id"),
           json_integer_value(json_object_get(graph, "op_count")));
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (json_object_get(graph, "inputs"), index, item) {
        printf("\n  input %s: %s", text_of(item, "name"), text_of(item, "type"));
    }
    json_t *dims = NULL;
    json_array_foreach (json_object_get(graph, "plans"), index, item) {
        if (!json_equal(dims, json_object_get(item, "dims"))) {
            dims = json_object_get(item, "dims");
            printf("\n  code for ");
            print_dims(dims);
        }
        printf(" %s", text_of(item, "target") ? text_of(item, "target") : "not compiled");
    }
    putchar('\n');
}

rp_status print_bundle(const char *path, const rp_bundle *bundle) {
    json_t *description = NULL;
    rp_status status = describe_bundle(bundle, &description);
    if (!status) {
        rp_plan_info first = rp_bundle_plan(bundle, 0);
        printf("bundle %s: %zu plans, %zu kernels\n", path, rp_bundle_plan_count(bundle),
               rp_bundle_kernel_count(bundle));
        if (first.target && first.abi != rp_plan_abi()) {
            printf("its code is of plan ABI %u, and this release runs ABI %u\n", first.abi,
                   rp_plan_abi());
        }
        size_t index = 0;
        const json_t *graph = NULL;
        json_array_foreach (json_object_get(description, "graphs"), index, graph) {
            print_graph(graph);
        }
    }
    json_decref(description);
    return status;
}
