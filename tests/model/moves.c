#include "tests/model/model.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

#define DISAGREE(...) rp_fail(RP_INTERNAL_ERROR, __VA_ARGS__)

/* What an op gives. */
typedef struct value {
    rp_tensor *tensor;
    bool is_bad;
    int32_t numbers[LENGTH];
} value;

static int below(actor *a, int limit) {
    a->seed = a->seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int)((a->seed >> 33) % (uint64_t)limit);
}

static handle *any_of(actor *a, handle *handles) {
    return &handles[below(a, HANDLES)];
}

static handle view_of(allocation *on, int first, int count) {
    on->handles++;
    return (handle){.on = on, .first = first, .count = count};
}

void drop(handle *h) {
    rp_tensor_release(h->tensor);
    rp_buffer_release(h->buffer);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not follow the count. */
    if (h->on && --h->on->handles == 0) {
        free(h->on);
    }
    *h = (handle){0};
}

static rp_status replace(handle *place, handle next) {
    drop(place);
    *place = next;
    return RP_OK;
}

static allocation *new_allocation(void) {
    allocation *fresh = calloc(1, sizeof *fresh);
    if (!fresh) {
        abort();
    }
    return fresh;
}

/* A tensor on memory of its own. */
static handle handle_of(value v) {
    handle h = view_of(new_allocation(), 0, LENGTH);
    h.tensor = v.tensor;
    for (int i = 0; i < LENGTH; i++) {
        h.on->numbers[i] = v.numbers[i];
        h.on->is_bad[i] = v.is_bad;
    }
    return h;
}

static bool has_bad(const allocation *on, int first, int count) {
    return memchr(on->is_bad + first, true, (size_t)count);
}

static value value_of(const handle *h) {
    value v = {h->tensor, has_bad(h->on, h->first, LENGTH), {0}};
    memcpy(v.numbers, h->on->numbers + h->first, sizeof v.numbers);
    return v;
}

/* Gives the tensor new content, which no other handle sees. */
static rp_status change(handle *h, value v) {
    v.tensor = h->tensor;
    h->tensor = NULL;
    return replace(h, handle_of(v));
}

/* Consumes `status`, that of the read that gave `numbers`. */
static rp_status judge(actor *a, rp_status status, const void *numbers, const int32_t *expected,
                       int count, bool is_bad) {
    a->bad_reads += is_bad;
    a->good_reads += !is_bad;
    if (is_bad) {
        bool failed = status;
        rp_status_free(status);
        return failed ? RP_OK : DISAGREE("bad memory was read without an error");
    }
    RP_TRY(status);
    return memcmp(numbers, expected, (size_t)count * sizeof *expected) == 0
               ? RP_OK
               : DISAGREE("wrong numbers were read");
}

static rp_status check_value(actor *a, value v) {
    rp_array array = {0};
    rp_status status = rp_tensor_read(v.tensor, &array);
    status = judge(a, status, array.data, v.numbers, LENGTH, v.is_bad);
    rp_array_release(&array);
    return status;
}

static rp_status check_bytes(actor *a, const handle *h, int first, int count) {
    int32_t numbers[CAPACITY];
    rp_status status =
        rp_buffer_read(h->buffer, sizeof(int32_t) * first, numbers, sizeof(int32_t) * count);
    return judge(a, status, numbers, h->on->numbers + h->first + first, count,
                 has_bad(h->on, h->first + first, count));
}

static value random_value(actor *a) {
    value v = {0};
    for (int i = 0; i < LENGTH; i++) {
        v.numbers[i] = below(a, LENGTH);
    }
    return v;
}

#define ARRAY_OF(numbers) (&(rp_array){RP_I32, RP_SHAPE(LENGTH), numbers})

/* Tensors */

static rp_status upload(actor *a, handle *place) {
    value v = random_value(a);
    RP_TRY(rp_tensor_upload(a->world->device, ARRAY_OF(v.numbers), &v.tensor));
    return replace(place, handle_of(v));
}

static rp_status write_tensor(actor *a, handle *h) {
    value v = random_value(a);
    RP_TRY(rp_tensor_write(h->tensor, ARRAY_OF(v.numbers)));
    return change(h, v);
}

static rp_status read_tensor(actor *a, handle *h) {
    return check_value(a, value_of(h));
}

static rp_status alias(actor *a, handle *h) {
    handle second = view_of(h->on, h->first, LENGTH);
    RP_TRY(rp_tensor_alias(h->tensor, &second.tensor));
    return replace(any_of(a, a->tensors), second);
}

static rp_status release(actor *a, handle *h) {
    (void)a;
    return replace(h, (handle){0});
}

/* A gather or a division fails if the second operand happens to hold a bad index or a zero. */
static value apply(actor *a, value x, value y) {
    static rp_tensor *(*const ops[])(rp_tensor *, rp_tensor *) = {rp_add, rp_bitwise_xor,
                                                                  rp_trunc_divide};
    int kind = below(a, 16);
    kind = kind < 4 ? kind : kind % 2;
    value z = {kind == 3 ? rp_gather(x.tensor, 0, y.tensor) : ops[kind](x.tensor, y.tensor),
               x.is_bad || y.is_bad,
               {0}};
    for (int i = 0; i < LENGTH && !z.is_bad; i++) {
        int64_t p = x.numbers[i];
        int64_t q = y.numbers[i];
        z.is_bad = kind == 2 ? q == 0 : kind == 3 && (q < 0 || q >= LENGTH);
        z.numbers[i] = (int32_t)(z.is_bad    ? 0
                                 : kind == 0 ? p + q
                                 : kind == 1 ? p ^ q
                                 : kind == 2 ? p / q
                                             : x.numbers[q]);
    }
    return z;
}

static value any_operand(actor *a, value otherwise) {
    const handle *h = any_of(a, a->tensors);
    return h->on ? value_of(h) : otherwise;
}

/* Between its ops, operands are written and released, and temporaries are read. */
static rp_status compute(actor *a, handle *h) {
    rp_capture *scope = rp_scope_begin(a->world->device);
    value values[4] = {value_of(h)};
    values[0].tensor = rp_cast(h->tensor, RP_I32);
    int count = 1 + below(a, 3);
    rp_status status = RP_OK;
    for (int i = 1; i <= count && !status; i++) {
        values[i] = apply(a, values[below(a, i)], any_operand(a, values[i - 1]));
        int interruption = below(a, 8);
        if (interruption < 2 && h->on) {
            status = interruption ? write_tensor(a, h) : release(a, h);
        } else if (interruption == 2) {
            status = check_value(a, values[i]);
        }
    }
    for (int i = count; i >= count - 1 && !status; i--) {
        values[i].tensor = rp_keep(values[i].tensor);
        status = replace(any_of(a, a->tensors), handle_of(values[i]));
    }
    rp_status ending = rp_scope_end(scope);
    rp_status_free(status ? ending : RP_OK);
    return status ? status : ending;
}

/* A tensor that is updated is spared by a failure; one that is overwritten takes it, or is healed.
 */
static rp_status assign(actor *a, handle *h) {
    const handle *other = any_of(a, a->tensors);
    if (!other->on) {
        return RP_OK;
    }
    bool updates = other == h || below(a, 2);
    rp_capture *scope = rp_scope_begin(a->world->device);
    value v = apply(a, value_of(updates ? h : other), value_of(other));
    rp_assign(h->tensor, v.tensor);
    RP_TRY(rp_scope_end(scope));
    /* Even so it has memory of its own afterwards, or may have, so it is not followed further. */
    if (updates && v.is_bad) {
        RP_TRY(read_tensor(a, h));
        return release(a, h);
    }
    return change(h, v);
}

/* Buffers */

static rp_status allocate(actor *a, handle *place) {
    handle h = view_of(new_allocation(), 0, CAPACITY);
    memset(h.on->is_bad, true, sizeof h.on->is_bad);
    RP_TRY(rp_buffer_allocate(a->world->device, sizeof h.on->numbers, &h.buffer));
    return replace(place, h);
}

static rp_status take_view(actor *a, handle *h) {
    int count = h->count >= LENGTH && below(a, 2) ? LENGTH : 1 + below(a, h->count);
    int first = below(a, h->count - count + 1);
    handle view = view_of(h->on, h->first + first, count);
    RP_TRY(
        rp_buffer_view(h->buffer, sizeof(int32_t) * first, sizeof(int32_t) * count, &view.buffer));
    return replace(any_of(a, a->buffers), view);
}

static rp_status write_bytes(actor *a, handle *h) {
    int count = below(a, 2) ? h->count : 1 + below(a, h->count);
    int first = below(a, h->count - count + 1);
    for (int i = h->first + first; i < h->first + first + count; i++) {
        h->on->numbers[i] = below(a, LENGTH);
        h->on->is_bad[i] = false;
    }
    return rp_buffer_write(h->buffer, sizeof(int32_t) * first, h->on->numbers + h->first + first,
                           sizeof(int32_t) * count);
}

static rp_status read_bytes(actor *a, handle *h) {
    int count = 1 + below(a, h->count);
    return check_bytes(a, h, below(a, h->count - count + 1), count);
}

static rp_status buffer_to_tensor(actor *a, handle *h) {
    if (h->count != LENGTH) {
        return RP_OK;
    }
    handle over = view_of(h->on, h->first, LENGTH);
    RP_TRY(rp_tensor_from_buffer(h->buffer, RP_I32, RP_SHAPE(LENGTH), &over.tensor));
    return replace(any_of(a, a->tensors), over);
}

static rp_status tensor_to_buffer(actor *a, handle *h) {
    if (h->on->is_shared) {
        return RP_OK;
    }
    handle over = view_of(h->on, h->first, LENGTH);
    RP_TRY(rp_buffer_from_tensor(h->tensor, &over.buffer));
    return replace(any_of(a, a->buffers), over);
}

static rp_status check_exclusive(actor *a, handle *h) {
    (void)a;
    bool exclusive = false;
    RP_TRY(rp_buffer_is_exclusive(h->buffer, &exclusive));
    return exclusive == (h->on->handles == 1) ? RP_OK
                                              : DISAGREE("one of %d handles is %sexclusive",
                                                         h->on->handles, exclusive ? "" : "not ");
}

/* Threads */

/* Keeps a tensor on the same memory as the one that it leaves for another thread. */
static rp_status exchange(actor *a, handle *h) {
    if (h->on->handles > 1) {
        return RP_OK;
    }
    h->on->is_shared = true;
    handle sent = view_of(h->on, h->first, LENGTH);
    RP_TRY(rp_tensor_alias(h->tensor, &sent.tensor));
    pthread_mutex_lock(&a->world->lock);
    handle received = a->world->parcel;
    a->world->parcel = sent;
    pthread_mutex_unlock(&a->world->lock);
    return replace(any_of(a, a->tensors), received);
}

/* Whatever the others do to the tensor meanwhile, a view of it holds what it held at one time. */
static rp_status contest(actor *a, handle *unused) {
    (void)unused;
    rp_tensor *contested = a->world->contested;
    value v = {0};
    for (int i = 0, number = below(a, 100); i < LENGTH; i++) {
        v.numbers[i] = number;
    }
    RP_TRY(below(a, 2) ? rp_tensor_write(contested, ARRAY_OF(v.numbers)) : RP_OK);
    rp_capture *scope = rp_scope_begin(a->world->device);
    rp_tensor *seen = rp_cast(contested, RP_I32);
    rp_tensor *flipped = rp_flip(seen, RP_AXES(0));
    rp_assign(contested, rp_add_scalar(flipped, 1));
    rp_status status = rp_device_flush(a->world->device);
    value zeros = {rp_keep(rp_sub(seen, flipped)), false, {0}};
    status = status ? status : rp_scope_end(scope);
    status = status ? status : check_value(a, zeros);
    rp_tensor_release(zeros.tensor);
    return status;
}

typedef struct move {
    const char *name;
    rp_status (*make)(actor *a, handle *h);
    bool on_buffers;
    bool needs_handle;
    int weight;
} move;

#define MOVE(function, ...)                                                                        \
    { #function, function, __VA_ARGS__ }

static const move moves[] = {
    MOVE(upload, false, false, 5),         MOVE(write_tensor, false, true, 3),
    MOVE(read_tensor, false, true, 8),     MOVE(alias, false, true, 2),
    MOVE(release, false, true, 1),         MOVE(compute, false, true, 5),
    MOVE(assign, false, true, 3),          MOVE(allocate, true, false, 1),
    MOVE(take_view, true, true, 2),        MOVE(write_bytes, true, true, 4),
    MOVE(read_bytes, true, true, 5),       MOVE(release, true, true, 1),
    MOVE(buffer_to_tensor, true, true, 2), MOVE(tensor_to_buffer, false, true, 2),
    MOVE(check_exclusive, true, true, 1),  MOVE(exchange, false, true, 2),
    MOVE(contest, false, false, 2),
};

static rp_status step(actor *a) {
    const move *chosen = NULL;
    do {
        chosen = &moves[below(a, RP_COUNT_OF(moves))];
    } while (below(a, 8) >= chosen->weight);
    handle *h = any_of(a, chosen->on_buffers ? a->buffers : a->tensors);
    return chosen->needs_handle && !h->on
               ? RP_OK
               : rp_status_prefix(chosen->make(a, h), "%s", chosen->name);
}

void *act(void *context) {
    actor *a = context;
    for (int i = 0; i < a->steps && !a->outcome; i++) {
        a->outcome = rp_status_prefix(step(a), "step %d", i);
    }
    for (int i = 0; i < HANDLES; i++) {
        if (!a->outcome && a->tensors[i].on) {
            a->outcome = read_tensor(a, &a->tensors[i]);
        }
        if (!a->outcome && a->buffers[i].on) {
            a->outcome = check_bytes(a, &a->buffers[i], 0, a->buffers[i].count);
        }
        drop(&a->tensors[i]);
        drop(&a->buffers[i]);
    }
    return NULL;
}
