/* Runs a grid. Blocks run one after another, and within a block each warp runs as far as it can
 * before the next starts, so a missing barrier shows in one of the two orders.
 *
 * A fiber runs threads one after another until one of them has to wait. That thread keeps the
 * fiber, and the next takes a new one. A kernel that never waits thus costs one switch a warp. */
#include "tests/cuda/simulator/kernel.h"

#include "base/dtype.h"

#include <string.h>
#include <sys/mman.h>

#define WARP 32
#define STACK_SIZE ((size_t)1 << 18)
#define GUARD_SIZE ((size_t)1 << 16)

/* Pushes the registers that a callee preserves, leaves the stack pointer in `*from`, and pops the
 * same from `to`. A new fiber's frame is FRAME_WORDS words with its start at RETURN_WORD. */
void sim_switch(void **from, void *to);
// clang-format off
#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".pushsection .text\n .globl sim_switch\n .hidden sim_switch\n sim_switch:\n"
        "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
        "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
        "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n ret\n .popsection");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
#define PAIRS(op) \
    op " x19, x20, [sp]\n" op " x21, x22, [sp, 16]\n" op " x23, x24, [sp, 32]\n" \
    op " x25, x26, [sp, 48]\n" op " x27, x28, [sp, 64]\n" op " x29, x30, [sp, 80]\n" \
    op " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n" \
    op " d14, d15, [sp, 144]\n"
__asm__(".pushsection .text\n .p2align 2\n .globl sim_switch\n .hidden sim_switch\n sim_switch:\n"
        "sub sp, sp, 160\n" PAIRS("stp") "mov x2, sp\n str x2, [x0]\n mov sp, x1\n"
        PAIRS("ldp") "add sp, sp, 160\n ret\n .popsection");
#else
#error "the simulated GPU has no fibers for this processor"
#endif
// clang-format on

typedef enum thread_state {
    UNSTARTED,
    READY,
    AT_SHUFFLE,
    AT_BARRIER,
    EXITED
} thread_state;

typedef struct thread {
    thread_state state;
    int line;        /* where it waits */
    unsigned source; /* the lane that its shuffle reads */
    uint64_t offered, received;
    void *stack_pointer;
} thread;

/* threadIdx, blockIdx, blockDim and gridDim */
struct {
    struct {
        unsigned x, y, z;
    } thread, block, threads, blocks;
} sim_index = {.threads = {1, 1, 1}, .blocks = {1, 1, 1}};

static const sim_launch *launch;
static thread threads[SIM_MAX_THREADS];
static void *scheduler;
static bool abandoned;
static char *stacks;
static unsigned used_stacks, guarded_stacks;

static unsigned in_order(unsigned position, unsigned count) {
    return sim_setting.reverse ? count - 1 - position : position;
}

static _Noreturn void leave_fiber(void) {
    void *unused;
    sim_switch(&unused, scheduler);
    __builtin_unreachable();
}

static _Noreturn void fiber_main(void) {
    for (;;) {
        unsigned index = sim_index.thread.x;
        launch->module->entry(launch->words, launch->first, launch->end);
        threads[index].state = EXITED;
        unsigned next = sim_setting.reverse ? index - 1 : index + 1;
        if (next / WARP != index / WARP || threads[next].state != UNSTARTED) {
            leave_fiber();
        }
        sim_index.thread.x = next;
    }
}

static void *new_fiber(void) {
    char *bottom = stacks + used_stacks * STACK_SIZE;
    if (used_stacks == guarded_stacks) {
        mprotect(bottom, GUARD_SIZE, PROT_NONE);
        guarded_stacks++;
    }
    /* Staggered, or the tops of all stacks would compete for the same lines of the cache. */
    char *top = bottom + STACK_SIZE - used_stacks++ % 64 * 320;
    uintptr_t *frame = (uintptr_t *)top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RETURN_WORD] = (uintptr_t)fiber_main;
    return frame;
}

static thread *wait_in(thread_state state, int line) {
    thread *self = &threads[sim_index.thread.x];
    self->state = state;
    self->line = line;
    sim_switch(&self->stack_pointer, scheduler);
    return self;
}

void sim_barrier(int line) {
    wait_in(AT_BARRIER, line);
}

uint64_t sim_shuffle(unsigned mask, uint64_t bits, unsigned lane, int line) {
    if (mask != UINT32_MAX) {
        sim_violation("only shuffles of whole warps are simulated");
    }
    threads[sim_index.thread.x].offered = bits;
    threads[sim_index.thread.x].source = lane;
    return wait_in(AT_SHUFFLE, line)->received;
}

void sim_abandon_grid(void) {
    abandoned = true;
    leave_fiber();
}

/* If any of the threads waits in that state, all that have not exited must wait at the same line,
 * and they become ready. */
static bool release(thread *group, unsigned count, thread_state state) {
    const thread *first = group;
    while (first < group + count && first->state != state) {
        first++;
    }
    if (first == group + count) {
        return false;
    }
    for (thread *t = group; t < group + count; t++) {
        if (t->state == EXITED) {
            continue;
        }
        if (t->state != state || t->line != first->line) {
            sim_violation("thread %td waits at the %s in line %d, and thread %td in line %d, of "
                          "the kernel %s",
                          first - threads, state == AT_BARRIER ? "barrier" : "shuffle", first->line,
                          t - threads, t->line, launch->module->label.text);
        }
        if (state == AT_SHUFFLE) {
            const thread *source = &group[t->source];
            t->received = source->state == EXITED ? UINT64_MAX : source->offered;
        }
        t->state = READY;
    }
    return true;
}

/* Until each of its threads has exited or is at a barrier. */
static void run_warp(unsigned base) {
    do {
        for (unsigned i = 0; i < WARP && !abandoned; i++) {
            unsigned index = base + in_order(i, WARP);
            thread *t = &threads[index];
            if (t->state == UNSTARTED || t->state == READY) {
                sim_index.thread.x = index;
                sim_switch(&scheduler, t->state == READY ? t->stack_pointer : new_fiber());
            }
        }
    } while (!abandoned && release(&threads[base], WARP, AT_SHUFFLE));
}

static void run_block(void) {
    unsigned warps = launch->threads / WARP;
    used_stacks = 0;
    for (unsigned i = 0; i < launch->threads; i++) {
        threads[i].state = UNSTARTED;
    }
    do {
        for (unsigned i = 0; i < warps; i++) {
            run_warp(in_order(i, warps) * WARP);
        }
    } while (!abandoned && release(threads, launch->threads, AT_BARRIER));
    sim_end_block();
}

void sim_run_grid(const sim_launch *grid) {
    if (!stacks) {
        stacks = mmap(NULL, SIM_MAX_THREADS * STACK_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (stacks == MAP_FAILED) {
            sim_violation("the host is out of memory");
        }
    }
    launch = grid;
    abandoned = false;
    sim_index.threads.x = grid->threads;
    sim_index.blocks.x = grid->blocks;
    sim_begin_accesses(grid->module, (sim_range){(uintptr_t)stacks, SIM_MAX_THREADS * STACK_SIZE},
                       (sim_range){(uintptr_t)&sim_index, sizeof sim_index});
    for (unsigned i = 0; i < grid->blocks && !abandoned; i++) {
        sim_index.block.x = in_order(i, grid->blocks);
        run_block();
    }
}

float sim_half_to_float(uint16_t bits) {
    return (float)rp_bits_to_double(RP_F16, bits);
}

uint16_t sim_float_to_half(float value) {
    return rp_bits_from_double(RP_F16, value);
}
