/* Devices, and the tensors that live on them. Any thread may call these functions. */
#ifndef REPRISE_DEVICE_H
#define REPRISE_DEVICE_H

#include "reprise/client.h"

typedef struct rp_device rp_device;

/* A value recorded in a capture (capture.h), or a tensor on a device. */
typedef struct rp_tensor rp_tensor;

/* A field left zero takes its default. `size` is sizeof(rp_device_options), so that later releases
 * can append fields. */
typedef struct rp_device_options {
    size_t size;
    int threads;        /* default: REPRISE_THREADS, else the CPUs that this process may use */
    int timeout_ms;     /* how long a server may stay silent before it counts as dead; 10,000 */
    const char *cache;  /* a file, or "off"; default: REPRISE_CACHE, else the XDG cache folder */
    const char *target; /* default "native" */
    int queue_length;   /* how many primitive ops a scope queues at most; 65,536 */

    /* In bytes, for a local device. The default, and the most, is all of its memory. */
    uint64_t memory_limit;

    bool separate; /* a session of one's own, which no other rp_device_open gives */

    /* Lets f32 matrix products on a local CUDA device round their operands to TF32. */
    bool tf32; /* default: whether REPRISE_TF32 is 1 */

    /* For a local device: bundle files (bundle.h), which are read when it opens. Without JIT, a
     * step whose code is neither in them nor in the cache fails with RP_NOT_FOUND. The reference
     * device runs no code, and ignores both. */
    const char *const *bundles;
    size_t bundle_count;
    bool no_jit;

    /* For a server (docs/server.md). The defaults are REPRISE_TOKEN, REPRISE_CA, REPRISE_KEY and
     * REPRISE_SERVER_FINGERPRINT. */
    const char *token;
    const char *ca;                 /* a file of certificates to trust, in place of the system's */
    const char *key;                /* a file of rp_key_generate */
    const char *server_fingerprint; /* or several, with commas between; it needs no certificate */
} rp_device_options;

/* Opens "cpu", "cuda:N", "reference", "ws[s]://host[:port][/index]" or a registered name. `options`
 * may be NULL.
 *
 * While a name is open, opening it again gives the same device, to be released once more; unless
 * its session has been lost. An option that is set must then be what the first call set it to.
 */
RP_API RP_MUST_USE rp_status rp_device_open(const char *name, const rp_device_options *options,
                                            rp_device **out_device);
/* The session ends once the device's tensors and replays have been released too. */
RP_API void rp_device_release(rp_device *device);

/* Makes `name` open the application's own client, until it is unregistered. Fails if the name is
 * taken, as those of local devices and all URLs are. On success the client is the library's, which
 * closes it once the name and all that was made through it have been released: tensors outlast the
 * name. A call that needs an entry that its table lacks, or leaves NULL, gives RP_UNSUPPORTED. */
RP_API RP_MUST_USE rp_status rp_device_register(const char *name, rp_client *client);
RP_API RP_MUST_USE rp_status rp_device_unregister(const char *name);

RP_API const char *rp_device_name(const rp_device *device);
/* The device's client. Ids from 2^63 up are free for callers that use it directly. */
RP_API rp_client *rp_device_client(rp_device *device);

RP_API RP_MUST_USE rp_status rp_device_flush(rp_device *device);
/* Waits for all work, and reports the failures that no read has reported. */
RP_API RP_MUST_USE rp_status rp_device_sync(rp_device *device);
/* Sets the seed, and the counter to 0. */
RP_API RP_MUST_USE rp_status rp_device_seed(rp_device *device, uint64_t seed);
/* The same for every device that is open, and each that is opened or registered later. One that
 * fails does not stop the others; the first error is returned. */
RP_API RP_MUST_USE rp_status rp_seed_all(uint64_t seed);
RP_API RP_MUST_USE rp_status rp_device_counter(rp_device *device, rp_counter counter,
                                               uint64_t *out_value);

/* Gives a sum of rp_dtype_support. */
RP_API RP_MUST_USE rp_status rp_device_dtype_support(rp_device *device, rp_dtype dtype,
                                                     unsigned *out_support);
/* Gives the memory that the device keeps for reuse back to the system, and drops the graphs of its
 * streams. */
RP_API RP_MUST_USE rp_status rp_device_trim(rp_device *device);

typedef struct rp_device_info {
    char name[64];
    uint64_t live_bytes;
} rp_device_info;

/* Lists the devices of the server at `url`, or of this process if it is NULL. Free the list with
 * rp_free. */
RP_API RP_MUST_USE rp_status rp_device_list(const char *url, const rp_device_options *options,
                                            rp_device_info **out_devices, size_t *out_count);

/* The array is copied before the call returns. */
RP_API RP_MUST_USE rp_status rp_tensor_upload(rp_device *device, const rp_array *array,
                                              rp_tensor **out_tensor);
/* Gives a device tensor new content, which the replays that it is bound to see from now on. */
RP_API RP_MUST_USE rp_status rp_tensor_write(rp_tensor *tensor, const rp_array *array);
/* A second tensor on the same memory, released on its own. A change to one leaves the other alone.
 */
RP_API RP_MUST_USE rp_status rp_tensor_alias(rp_tensor *tensor, rp_tensor **out_tensor);
/* Waits for a device tensor. The caller releases `out_array`. */
RP_API RP_MUST_USE rp_status rp_tensor_read(rp_tensor *tensor, rp_array *out_array);
/* Reads a device tensor of one element. */
RP_API RP_MUST_USE rp_status rp_tensor_item(rp_tensor *tensor, double *out_value);
/* Does nothing to a value of a capture, which belongs to the capture. */
RP_API void rp_tensor_release(rp_tensor *tensor);

/* Of either kind of tensor. A failed tensor has dtype 0 and rank 0. */
RP_API rp_dtype rp_tensor_dtype(const rp_tensor *tensor);
RP_API rp_shape rp_tensor_shape(const rp_tensor *tensor);

#endif
