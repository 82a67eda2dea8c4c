/* The simulated NVRTC. It checks options and includes, and packs the text into a "cubin" that the
 * driver compiles when the kernel first runs. The only errors that it finds in a source are a
 * missing header and a line that starts with #error. */
#include "tests/cuda/simulator/support.h"

#include "base/file.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct _nvrtcProgram {
    char *source, *header, *header_name; /* the last two are empty without a header */
    rp_writer log, cubin;
};

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name,
                               int numHeaders, const char *const *headers,
                               const char *const *includeNames) {
    (void)name;
    if (!prog) {
        return NVRTC_ERROR_INVALID_PROGRAM;
    }
    if (!src || numHeaders < 0 || (numHeaders > 0 && (!headers || !includeNames))) {
        return NVRTC_ERROR_INVALID_INPUT;
    }
    if (numHeaders > 1) {
        sim_violation("only one header is simulated");
    }
    *prog = sim_zeroed(sizeof **prog);
    (*prog)->source = sim_format("%s", src);
    (*prog)->header = sim_format("%s", numHeaders ? headers[0] : "");
    (*prog)->header_name = sim_format("%s", numHeaders ? includeNames[0] : "");
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog) {
    if (!prog || !*prog) {
        return NVRTC_ERROR_INVALID_PROGRAM;
    }
    free((*prog)->source);
    free((*prog)->header);
    free((*prog)->header_name);
    rp_writer_release(&(*prog)->log);
    rp_writer_release(&(*prog)->cubin);
    free(*prog);
    *prog = NULL;
    return NVRTC_SUCCESS;
}

/* The number in an option that names a real architecture, or NULL. */
static const char *architecture_in(const char *option) {
    static const char prefix[] = "--gpu-architecture=sm_";
    static const char *const known[] = {"75", "80",  "86",  "87",  "88",  "89",
                                        "90", "100", "103", "110", "120", "121"};
    for (size_t i = 0; i < SIM_LENGTH(known) && strncmp(option, prefix, strlen(prefix)) == 0; i++) {
        if (strcmp(option + strlen(prefix), known[i]) == 0) {
            return known[i];
        }
    }
    return NULL;
}

static void keep(const char *folder, const char *name, const char *suffix, const char *text) {
    char *path = sim_format("%s/%s%s", folder, name, suffix);
    rp_writer kept = {0};
    if (access(path, F_OK) == 0) {
        sim_must(rp_file_read(path, &kept));
    }
    if (!kept.data || strcmp((char *)kept.data, text) != 0) {
        sim_must(rp_file_write(path, &(rp_bytes){(const uint8_t *)text, strlen(text)}, 1));
    }
    rp_writer_release(&kept);
    free(path);
}

static void keep_sources(nvrtcProgram program, sim_hash label) {
    const char *folder = getenv("REPRISE_SIMULATOR_SOURCES");
    if (folder && *folder) {
        sim_make_folder(folder);
        keep(folder, label.text, ".cu", program->source);
        if (*program->header_name) {
            keep(folder, program->header_name, "", program->header);
        }
    }
}

/* Logs the first line that starts with the directive. */
static bool refuses(nvrtcProgram program, const char *text, const char *directive) {
    for (const char *at = text; (at = strstr(at, directive)); at++) {
        if (at == text || at[-1] == '\n') {
            rp_print(&program->log, "error: %.*s\n", (int)strcspn(at, "\n"), at);
            return true;
        }
    }
    return false;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options) {
    if (!prog) {
        return NVRTC_ERROR_INVALID_PROGRAM;
    }
    if (numOptions < 0 || (numOptions > 0 && !options)) {
        return NVRTC_ERROR_INVALID_INPUT;
    }
    rp_writer_release(&prog->log);
    rp_writer_release(&prog->cubin);
    const char *architecture = NULL;
    for (int i = 0; i < numOptions; i++) {
        if (architecture_in(options[i])) {
            architecture = architecture_in(options[i]);
        } else if (strcmp(options[i], "--std=c++17") != 0 &&
                   strcmp(options[i], "--fmad=false") != 0) {
            rp_print(&prog->log, "nvrtc: error: unknown option %s\n", options[i]);
            return NVRTC_ERROR_INVALID_OPTION;
        }
    }
    char *include = sim_format("#include \"%s\"", prog->header_name);
    bool includes = strncmp(prog->source, include, strlen(include)) == 0;
    const char *header = includes ? prog->header : "";
    const char *source = prog->source + (includes ? strlen(include) : 0);
    free(include);
    if (refuses(prog, header, "#include") || refuses(prog, source, "#include") ||
        refuses(prog, source, "#error")) {
        return NVRTC_ERROR_COMPILATION;
    }
    keep_sources(prog, sim_hash_of(source));
    if (architecture) { /* the default is a virtual one, which has no cubin */
        rp_print(&prog->cubin, SIM_CUBIN_MAGIC "%s", architecture);
        rp_write_u8(&prog->cubin, 0);
        rp_write(&prog->cubin, header, strlen(header) + 1);
        rp_write(&prog->cubin, source, strlen(source) + 1);
    }
    return prog->cubin.failed ? NVRTC_ERROR_OUT_OF_MEMORY : NVRTC_SUCCESS;
}

static nvrtcResult check(nvrtcProgram program, const void *answer) {
    return !program ? NVRTC_ERROR_INVALID_PROGRAM
           : answer ? NVRTC_SUCCESS
                    : NVRTC_ERROR_INVALID_INPUT;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t *logSizeRet) {
    if (prog && logSizeRet) {
        *logSizeRet = prog->log.size + 1;
    }
    return check(prog, logSizeRet);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char *log) {
    if (prog && log) {
        memcpy(log, prog->log.data ? (char *)prog->log.data : "", prog->log.size + 1);
    }
    return check(prog, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t *cubinSizeRet) {
    if (prog && cubinSizeRet) {
        *cubinSizeRet = prog->cubin.size;
    }
    return check(prog, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char *cubin) {
    if (prog && cubin && prog->cubin.data) {
        memcpy(cubin, prog->cubin.data, prog->cubin.size);
    }
    return check(prog, cubin);
}

/* The simulator makes no PTX. */
nvrtcResult nvrtcGetPTXSize(nvrtcProgram prog, size_t *ptxSizeRet) {
    (void)prog, (void)ptxSizeRet;
    return NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram prog, char *ptx) {
    (void)prog, (void)ptx;
    return NVRTC_ERROR_INVALID_PROGRAM;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
#define NAME(name) [name] = #name
    static const char *const names[] = {
        NAME(NVRTC_SUCCESS),
        NAME(NVRTC_ERROR_OUT_OF_MEMORY),
        NAME(NVRTC_ERROR_INVALID_INPUT),
        NAME(NVRTC_ERROR_INVALID_PROGRAM),
        NAME(NVRTC_ERROR_INVALID_OPTION),
        NAME(NVRTC_ERROR_COMPILATION),
    };
    return (size_t)result < SIM_LENGTH(names) && names[result] ? names[result]
                                                               : "NVRTC_ERROR unknown";
}
