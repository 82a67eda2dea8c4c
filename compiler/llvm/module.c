/* The module's entry: from a description to a function, and through LLVM to an object. */
#include "compiler/generator.h"

#include "compiler/compile.h"
#include "compiler/llvm/walk.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>

/* The code is already vectorised, hoisted and unrolled, so little is left for LLVM's optimiser.
 * instcombine would gain nothing, and in LLVM 19 it gives wrong numbers: 0 for max(0, |x|) if x is
 * negative, and for where(x < 0, 0, cast(x)) if x is -0. */
#define PASSES "lower-expect,mem2reg,early-cse,simplifycfg,loop-mssa(licm)"

static void begin_function(builder *b) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(b->context, 0);
    LLVMTypeRef word = integer_type(b, 64);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(b->context),
                                        (LLVMTypeRef[]){pointer, word, word, pointer}, 4, false);
    b->function = LLVMAddFunction(b->module, RP_KERNEL_SYMBOL, type);
    add_attribute(b, b->function, "nounwind", 0);
    /* Or else a spilled vector may lie across two lines of the cache. */
    add_attribute(b, b->function, "alignstack", (uint64_t)b->target->vector_bytes);
    LLVMPositionBuilderAtEnd(b->at, LLVMAppendBasicBlockInContext(b->context, b->function, ""));
    b->first_task = LLVMGetParam(b->function, 1);
    b->end_task = LLVMGetParam(b->function, 2);
    b->scratch = LLVMGetParam(b->function, 3);
    uint32_t count = b->kernel->argument_count + b->kernel->parameter_count;
    b->words = RP_NEW(b->arena, ref, count);
    for (uint32_t i = 0; i < count; i++) {
        ref address = element_at(b, word, LLVMGetParam(b->function, 0), number(b, i));
        b->words[i] =
            LLVMBuildLoad2(b->at, i < b->kernel->argument_count ? pointer : word, address, "");
    }
}

static rp_status emit_function(void *context) {
    builder *b = context;
    rp_tiling *tiling = RP_NEW(b->arena, rp_tiling, 1);
    *tiling = rp_tile(b->kernel, b->target, b->arena);
    b->tiling = tiling;
    begin_function(b);
    site outer = outermost_site(b);
    FOR(b, task, b->first_task, b->end_task, 1) {
        span pieces[RP_CUTS];
        ref rest = b->task = task.index;
        for (int i = RP_CUTS; i-- > 0;) {
            span all = whole_span(b, tiling->cuts[i].axes);
            ref count = at_least_one(b, count_pieces(b, all, tiling->cuts[i].chunk));
            bool outermost = i == 0 || (tiling->cuts[0].axes | tiling->cuts[i - 1].axes) == 0;
            ref piece = outermost ? rest : binary(b, LLVMURem, rest, count);
            pieces[i] = piece_of(b, all, with(b, LLVMMul, piece, tiling->cuts[i].chunk),
                                 tiling->cuts[i].chunk);
            rest = binary(b, LLVMUDiv, rest, count);
        }
        (b->kernel->kind == RP_KERNEL_CONTRACTION ? emit_contraction_task
         : b->kernel->kind == RP_KERNEL_ATTENTION ? emit_attention_task
                                                  : emit_loop_task)(b, &outer, pieces);
    }
    LLVMBuildRetVoid(b->at);
    return RP_OK;
}

static rp_code refuse(rp_writer *output, char *message) {
    rp_print(output, "LLVM: %s", message);
    LLVMDisposeMessage(message);
    return RP_INTERNAL_ERROR;
}

static rp_code optimise(LLVMModuleRef module, LLVMTargetMachineRef machine, rp_writer *output) {
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) {
        return refuse(output, message);
    }
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, PASSES, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        message = LLVMGetErrorMessage(error);
        rp_print(output, "LLVM: %s", message);
        LLVMDisposeErrorMessage(message);
    }
    return error ? RP_INTERNAL_ERROR : RP_CODE_OK;
}

static rp_code translate(builder *b, LLVMTargetMachineRef machine, rp_code_form form,
                         rp_writer *output) {
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(b->module, b->target->triple);
    LLVMSetModuleDataLayout(b->module, layout);
    LLVMDisposeTargetData(layout);
    rp_status status = rp_arena_guard(b->arena, emit_function, b);
    if (status) {
        rp_code code = rp_status_code(status);
        rp_print(output, "%s", rp_status_message(status));
        rp_status_free(status);
        return code;
    }
    rp_code code = optimise(b->module, machine, output);
    if (code != RP_CODE_OK) {
        return code;
    }
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(
            machine, b->module, form == RP_CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile,
            &message, &buffer)) {
        return refuse(output, message);
    }
    rp_write(output, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return RP_CODE_OK;
}

static void initialise(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

static rp_code generate(const rp_kernel *kernel, const rp_target *target, rp_code_form form,
                        rp_writer *output) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    LLVMTargetRef architecture = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(target->triple, &architecture, &message)) {
        return refuse(output, message);
    }
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(architecture, target->triple, target->cpu, target->features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    rp_arena arena = {0};
    builder b = {
        .arena = &arena, .target = target, .kernel = kernel, .context = LLVMContextCreate()};
    b.module = LLVMModuleCreateWithNameInContext("", b.context);
    b.at = LLVMCreateBuilderInContext(b.context);
    rp_code code = translate(&b, machine, form, output);
    LLVMDisposeBuilder(b.at);
    LLVMDisposeModule(b.module);
    LLVMContextDispose(b.context);
    LLVMDisposeTargetMachine(machine);
    rp_arena_release(&arena);
    return code;
}

__attribute__((visibility("default")))
const rp_generator rp_llvm_generator = {rp_compiler_hash, generate};
