/* gpu-probe: names cuda:0 if that is a real GPU, and else says why it is not and fails. */
#include "engine/cuda/driver.h"
#include "reprise/device.h"

#include <stdio.h>
#include <string.h>

static rp_status probe(void) {
    rp_device *device = NULL;
    RP_TRY(rp_device_open("cuda:0", NULL, &device));
    rp_device_release(device);
    CUdevice gpu = 0;
    char name[128] = "";
    RP_TRY(RP_CU(cuDeviceGet, &gpu, 0));
    RP_TRY(RP_CU(cuDeviceGetName, name, sizeof name, gpu));
    if (strcasestr(name, "simulated")) {
        return rp_fail(RP_UNSUPPORTED, "cuda:0 is only simulated");
    }
    printf("cuda:0 is %s\n", name);
    return RP_OK;
}

int main(void) {
    rp_status status = probe();
    bool failed = status;
    if (failed) {
        fprintf(stderr, "there is no GPU to test on: %s\n", rp_status_message(status));
    }
    rp_status_free(status);
    return failed;
}
