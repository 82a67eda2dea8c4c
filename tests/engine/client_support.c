#include "tests/engine/client_support.h"

void upload_numbers(rp_client *client, rp_tensor_id id, rp_dtype dtype, rp_shape shape,
                    number_list numbers) {
    rp_array array = array_from(dtype, shape, numbers);
    CHECK_OK(CALL(client, upload, id, &array));
    rp_array_release(&array);
}

void check_id_holds(rp_client *client, rp_tensor_id id, number_list expected, const char *file,
                    int line) {
    rp_array array = {0};
    check_ok(CALL(client, read, id, &array), "read", file, line);
    check_numbers(&array, expected, file, line);
}

rp_status try_read(rp_client *client, rp_tensor_id id) {
    rp_array array = {0};
    rp_status status = CALL(client, read, id, &array);
    rp_array_release(&array);
    return status;
}

void execute_request(rp_client *client, rp_graph *graph, rp_execution execution) {
    CHECK_OK(graph ? CALL(client, register_and_execute, graph, &execution)
                   : CALL(client, execute, &execution));
}

rp_graph *accumulating_graph(void) {
    rp_ir *ir = ir_begin();
    rp_shape shape = RP_SHAPE(ir_dim(ir, "n"));
    rp_value x = ir_input(ir, "x", RP_F32, shape);
    rp_value w = ir_state(ir, "w", RP_F32, shape);
    ir_update(ir, w, ir_op(ir, RP_OP_ADD, LIST(w, x), LIST()));
    ir_output(ir, "y", ir_op(ir, RP_OP_MUL, LIST(w, x), LIST()));
    return ir_end(ir);
}

rp_graph *gathering_graph(void) {
    rp_ir *ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(3));
    rp_value at = ir_input(ir, "at", RP_I64, RP_SHAPE(3));
    ir_output(ir, "y", ir_op(ir, RP_OP_GATHER, LIST(x, at), LIST(0)));
    return ir_end(ir);
}

void release_ids(rp_client *client, rp_replay_id replay, rp_tensor_id last) {
    if (replay) {
        CHECK_OK(CALL(client, release_replay, replay));
    }
    for (rp_tensor_id id = 1; id <= last; id++) {
        CHECK_OK(CALL(client, release, id));
    }
}
