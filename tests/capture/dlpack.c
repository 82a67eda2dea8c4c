#include "tests/capture/buffer_support.h"

#include <dlpack/dlpack.h>
#include <string.h>

TestSuite(dlpack, .timeout = 300);

/* An f32[2] that lies one element into its memory. */
typedef struct producer {
    DLManagedTensor managed;
    float memory[3];
    int64_t shape[1];
    int deletions;
} producer;

static void count_deletion(DLManagedTensor *managed) {
    ((producer *)managed->manager_ctx)->deletions++;
}

static DLManagedTensor *produce(producer *self) {
    *self = (producer){.memory = {0, 1, 2}, .shape = {2}};
    const DLTensor tensor = {.data = self->memory,
                             .device = {kDLCPU, 0},
                             .ndim = 1,
                             .dtype = {kDLFloat, 32, 1},
                             .shape = self->shape,
                             .byte_offset = sizeof(float)};
    self->managed = (DLManagedTensor){tensor, self, count_deletion};
    return &self->managed;
}

static bool shares_host_memory(rp_device *device) {
    return !is_remote(device) && !is_gpu(device);
}

static void add_ten(rp_device *device, rp_tensor *state) {
    rp_replay *replay = adding_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 10);
    CHECK_OK(rp_replay_bind(replay, "w", state));
    CHECK_OK(rp_replay_run(replay));
    rp_replay_release(replay);
}

DEVICE_TEST(dlpack, read_only_memory_is_shared_locally_and_never_written) {
    producer host;
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_dlpack(device, produce(&host), RP_DLPACK_READ_ONLY, &tensor));
    cr_assert_eq(host.deletions, !shares_host_memory(device));
    host.memory[2] = 5;
    add_ten(device, tensor);
    CHECK_HOLDS(tensor, 11, shares_host_memory(device) ? 15 : 12);
    cr_assert(host.memory[1] == 1 && host.memory[2] == 5);
    rp_tensor_release(tensor);
    cr_assert_eq(host.deletions, 1);
}

DEVICE_TEST(dlpack, writable_memory_is_updated_in_place_or_refused) {
    producer host;
    rp_tensor *tensor = NULL;
    rp_status status = rp_tensor_from_dlpack(device, produce(&host), RP_DLPACK_WRITABLE, &tensor);
    if (!shares_host_memory(device)) {
        CHECK_FAILS(status, RP_UNSUPPORTED, is_remote(device) ? "remote" : "host's memory");
    } else {
        CHECK_OK(status);
        add_ten(device, tensor);
        cr_assert(host.memory[0] == 0 && host.memory[1] == 11 && host.memory[2] == 12);
        cr_assert_eq(host.deletions, 0);
        CHECK_OK(rp_tensor_write(tensor, &(rp_array){RP_F32, RP_SHAPE(2), (float[]){7, 8}}));
        cr_assert_eq(host.memory[1], 11);
        rp_tensor_release(tensor);
    }
    cr_assert_eq(host.deletions, 1);
}

Test(dlpack, a_result_never_takes_over_the_memory_of_a_producer) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", NULL, &device));
    producer host;
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_dlpack(device, produce(&host), RP_DLPACK_WRITABLE, &tensor));
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *negated = rp_keep(rp_neg(tensor));
    rp_tensor_release(tensor);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(negated, -1, -2);
    cr_assert(host.memory[1] == 1 && host.deletions == 1);
    rp_tensor_release(negated);
    rp_device_release(device);
}

Test(dlpack, a_buffer_cannot_write_read_only_memory_and_keeps_it_alive) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", NULL, &device));
    producer host;
    rp_tensor *tensor = NULL;
    rp_buffer *buffer = NULL;
    CHECK_OK(rp_tensor_from_dlpack(device, produce(&host), RP_DLPACK_READ_ONLY, &tensor));
    CHECK_OK(rp_buffer_from_tensor(tensor, &buffer));
    rp_tensor_release(tensor);
    cr_assert_not(is_exclusive(buffer));
    CHECK_OK(rp_buffer_write(buffer, 0, &(float){9}, 4));
    CHECK_FAILS(rp_device_sync(device), RP_INVALID_ARGUMENT, "lent for reading");
    rp_device_release(device);
    cr_assert(host.memory[1] == 1 && host.deletions == 0);
    rp_buffer_release(buffer);
    cr_assert_eq(host.deletions, 1);
}

static void check_refused(rp_device *device, producer *host, rp_code code, const char *text) {
    rp_tensor *tensor = NULL;
    CHECK_FAILS(rp_tensor_from_dlpack(device, &host->managed, RP_DLPACK_READ_ONLY, &tensor), code,
                text);
    cr_assert_eq(host->deletions, 1);
}

DEVICE_TEST(dlpack, what_cannot_come_in_is_refused_and_deleted_once) {
    producer host;
    produce(&host)->dl_tensor.device.device_type = kDLCUDA;
    check_refused(device, &host, RP_UNSUPPORTED, "host memory");
    produce(&host)->dl_tensor.dtype.lanes = 4;
    check_refused(device, &host, RP_UNSUPPORTED, "4 lanes");
    produce(&host)->dl_tensor.strides = (int64_t[]){2};
    check_refused(device, &host, RP_UNSUPPORTED, "stride of 2");
    produce(&host)->dl_tensor.ndim = 9;
    check_refused(device, &host, RP_INVALID_ARGUMENT, "rank 9");
    produce(&host)->dl_tensor.shape[0] = -1;
    check_refused(device, &host, RP_INVALID_ARGUMENT, "negative");
    produce(&host)->dl_tensor.data = NULL;
    check_refused(device, &host, RP_INVALID_ARGUMENT, "NULL");
    produce(&host);
    check_refused(NULL, &host, RP_INVALID_ARGUMENT, "NULL");
    if (shares_host_memory(device)) {
        produce(&host)->dl_tensor.byte_offset = 1;
        check_refused(device, &host, RP_INVALID_ARGUMENT, "not aligned");
    }
}

DEVICE_TEST(dlpack, an_export_keeps_its_content_whatever_happens_to_the_tensor) {
    rp_tensor *tensor = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 2);
    DLManagedTensor *first = NULL;
    DLManagedTensor *second = NULL;
    CHECK_OK(rp_tensor_to_dlpack(tensor, &first));
    CHECK_OK(rp_tensor_to_dlpack(tensor, &second));
    cr_assert_eq(first->dl_tensor.data == second->dl_tensor.data, shares_host_memory(device));
    second->deleter(second);
    add_ten(device, tensor);
    CHECK_HOLDS(tensor, 11, 12);
    rp_tensor_release(tensor);
    cr_assert_arr_eq(first->dl_tensor.data, ((const float[]){1, 2}), 2 * sizeof(float));
    first->deleter(first);
}

/* The importing session calls a deleter that calls the same session. */
DEVICE_TEST(dlpack, every_dtype_goes_out_and_comes_back) {
    static const uint8_t codes[] = {[RP_BOOL] = 6, 1, 1, 1, 1, 0, 0, 0, 0, 2, 4, 2, 2};
    for (rp_dtype dtype = RP_BOOL; dtype <= RP_F64; dtype++) {
        rp_tensor *tensor = TENSOR(device, dtype, RP_SHAPE(2, 2), 1, 0, 0, 1);
        DLManagedTensor *managed = NULL;
        CHECK_OK(rp_tensor_to_dlpack(tensor, &managed));
        rp_tensor_release(tensor);
        cr_assert_eq(managed->dl_tensor.dtype.code, codes[dtype]);
        cr_assert(managed->dl_tensor.strides[0] == 2 && managed->dl_tensor.strides[1] == 1);
        CHECK_OK(rp_tensor_from_dlpack(device, managed, RP_DLPACK_READ_ONLY, &tensor));
        cr_assert_eq(rp_tensor_dtype(tensor), dtype);
        CHECK_HOLDS(tensor, 1, 0, 0, 1);
        rp_tensor_release(tensor);
    }
}

DEVICE_TEST(dlpack, an_empty_tensor_needs_no_memory) {
    producer host;
    produce(&host)->dl_tensor.data = NULL;
    host.shape[0] = 0;
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_dlpack(device, &host.managed, RP_DLPACK_WRITABLE, &tensor));
    cr_assert_eq(rp_tensor_shape(tensor).extents[0], 0);
    rp_tensor_release(tensor);
    cr_assert_eq(host.deletions, 1);
}
