#include "graph/op.h"

const rp_op_info rp_op_table[RP_OP_END] = {
#define ROW(constant, code, name, op_class, arity, dtypes, attributes, rule)                       \
    [code] = {name,      RP_OP_CLASS_##op_class, arity, RP_CLASS_##dtypes, sizeof(attributes) - 1, \
              attributes},
    RP_OPS(ROW)
#undef ROW
};

bool rp_op_checks_divisor(rp_op op, rp_dtype dtype) {
    bool divides = op == RP_OP_TRUNC_DIV || op == RP_OP_FLOOR_DIV || op == RP_OP_TRUNC_MOD ||
                   op == RP_OP_FLOOR_MOD;
    return divides && !rp_dtype_is_float(dtype);
}
