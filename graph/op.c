#include "graph/op.h"

#include <string.h>

static const rp_op_info table[RP_OP_END] = {
#define ROW(constant, code, name, op_class, arity, dtypes, attributes, rule)                       \
    [code] = {name, RP_OP_CLASS_##op_class, arity, RP_CLASS_##dtypes, attributes},
    RP_OPS(ROW)
#undef ROW
};

const rp_op_info *rp_op_describe(int64_t op) {
    return op > 0 && op < RP_OP_END && table[op].name ? &table[op] : NULL;
}

bool rp_op_takes_attributes(rp_op op, uint32_t count) {
    size_t fixed = strspn(table[op].attributes, "ie");
    return count >= fixed && count <= fixed + (table[op].attributes[fixed] ? RP_MAX_RANK : 0);
}

bool rp_op_attribute_is_extent(rp_op op, uint32_t index) {
    const char *letters = table[op].attributes;
    size_t fixed = strspn(letters, "ie");
    return index < fixed ? letters[index] == 'e' : letters[fixed] == 'E';
}

bool rp_op_checks_divisor(rp_op op, rp_dtype dtype) {
    bool divides = op == RP_OP_TRUNC_DIV || op == RP_OP_FLOOR_DIV || op == RP_OP_TRUNC_MOD ||
                   op == RP_OP_FLOOR_MOD;
    return divides && !rp_dtype_is_float(dtype);
}
