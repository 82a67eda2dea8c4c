/* An inlined value is computed late, in the kernel that uses it. The slope of an activation would
 * then keep several values of the forward pass stored, though it is only one itself. Made a root,
 * it joins the kernel that has those values in registers. */
#include "compiler/fusion.h"

#include "graph/custom.h"

/* Values that follow one value element by element are a family, and tend to share a kernel. */
typedef struct kin {
    rp_value family;  /* its latest such value; 0 for what comes from slots and constants alone */
    bool is_pure;     /* no other family is inlined into it */
    rp_value heir;    /* of a root: the value through which other families read it */
    bool is_shared;   /* they read it through more than one */
    size_t inherited; /* bytes for each element, of the roots whose only heir it is */
} kin;

static kin find_family(const rp_fusion *f, const kin *kins, rp_value value) {
    const rp_node *node = rp_ir_node(f->ir, value);
    kin found = {.is_pure = rp_keeps_order(node), .heir = RP_NONE};
    for (uint32_t i = 0; i < rp_node_input_count(node); i++) {
        const kin *operand = &kins[node->operands[i]];
        if (operand->family) {
            found.is_pure &=
                (!found.family || found.family == operand->family) &&
                (operand->is_pure || f->values[node->operands[i]].role != RP_ROLE_INLINE);
            found.family = found.family > operand->family ? found.family : operand->family;
        }
    }
    bool is_computed = found.family || f->values[value].role >= RP_ROLE_ROOT;
    found.family = is_computed && !(rp_keeps_order(node) && found.family) ? value : found.family;
    return found;
}

/* `heir` is where the path from a root to `value` left that root's family, if it has. The depth is
 * bounded by the cost that one root may inline. */
static void find_heirs(const rp_fusion *f, kin *kins, rp_value value, rp_value heir) {
    const rp_node *node = rp_ir_node(f->ir, value);
    for (uint32_t i = 0; i < rp_node_input_count(node); i++) {
        rp_value operand = node->operands[i];
        kin *read = &kins[operand];
        rp_value through = read->family == kins[value].family ? heir : operand;
        if (f->values[operand].role == RP_ROLE_INLINE) {
            find_heirs(f, kins, operand, through);
        } else if (through != RP_NONE) {
            read->is_shared |= read->heir != RP_NONE && read->heir != through;
            read->heir = through;
        }
    }
}

static size_t element_size(const rp_fusion *f, rp_value value) {
    return rp_dtype_size(rp_ir_type(f->ir, value)->dtype);
}

void rp_hoist_roots(rp_fusion *f) {
    uint32_t count = f->ir->nodes.count;
    kin *kins = RP_NEW(f->arena, kin, count);
    for (rp_value value = 0; value < count; value++) {
        kins[value] = find_family(f, kins, value);
        if (f->values[value].role >= RP_ROLE_ROOT) {
            find_heirs(f, kins, value, RP_NONE);
        }
    }
    for (rp_value value = 0; value < count; value++) {
        rp_placement *placed = &f->values[value];
        const kin *own = &kins[value];
        if (placed->role == RP_ROLE_ROOT && placed->buffer == RP_NONE && own->heir != RP_NONE &&
            !own->is_shared) {
            kins[own->heir].inherited += element_size(f, value);
        } else if (placed->role == RP_ROLE_INLINE && own->is_pure &&
                   own->inherited > element_size(f, value)) {
            placed->role = RP_ROLE_ROOT;
        }
    }
}
