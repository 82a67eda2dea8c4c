/* Compiles kernels for the host, many to a library. The cache has one hard link to that library
 * for each of its kernels, named by a hash of all that the kernel is made from. A link appears
 * whole or not at all, so processes share the cache without locks. */
#include "tests/cuda/simulator/kernel.h"

#include "base/file.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRAP(name) ",--wrap=" name
#define WRAP_ACCESS(size) WRAP("__asan_load" #size "_noabort") WRAP("__asan_store" #size "_noabort")

/* The sanitizers only put calls before accesses. The linker sends those to access.c, past any real
 * sanitizer in the process. */
static const char *const flags[] = {
    "-std=c++17",
    "-w",
    "-pipe",
    "-fPIC",
    "-shared",
    "-s",
    "-nostdinc",
    "-nostdlib",
    "-fvisibility=hidden",
    "-fno-gnu-unique",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-plt",
    "-fno-asynchronous-unwind-tables",
    "-fno-stack-protector",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-ffp-contract=off",
    "-fsanitize=kernel-address,alignment",
    "--param=asan-instrumentation-with-call-threshold=0",
    ("-Wl,-Bsymbolic" WRAP_ACCESS(1) WRAP_ACCESS(2) WRAP_ACCESS(4) WRAP_ACCESS(8) WRAP_ACCESS(16)
         WRAP_ACCESS(N) WRAP("__asan_handle_no_return") WRAP("__ubsan_handle_type_mismatch_v1")),
};

static struct {
    char *driver, *cache;
    rp_writer prelude;
    sim_hash hash; /* of the prelude, the compiler and its flags */
} host;

static const char *optimization(void) {
    return sim_setting.optimize ? "-O2" : "-O0";
}

static void find_host(void) {
    Dl_info self;
    if (!dladdr(&host, &self) || !(host.driver = realpath(self.dli_fname, NULL))) {
        sim_violation("cannot find the driver's own file");
    }
    int folder = strrchr(host.driver, '/') - host.driver;
    char *path = sim_format("%.*s/prelude.cuh", folder, host.driver);
    sim_must(rp_file_read(path, &host.prelude));
    free(path);
    const char *cache = getenv("REPRISE_SIMULATOR_CACHE");
    host.cache =
        cache && *cache ? sim_format("%s", cache) : sim_format("%.*s/kernels", folder, host.driver);
    sim_make_folder(host.cache);

    rp_writer all = {0};
    rp_print(&all, "%s %s %s", host.prelude.data, SIM_COMPILER_VERSION, optimization());
    for (size_t i = 0; i < SIM_LENGTH(flags); i++) {
        rp_print(&all, " %s", flags[i]);
    }
    sim_must(rp_writer_status(&all));
    host.hash = sim_hash_of((char *)all.data);
    rp_writer_release(&all);
}

static char *cached_path(const struct CUmod_st *module) {
    return sim_format("%s/%s.so", host.cache, module->key.text);
}

static void print_kernel(rp_writer *unit, const struct CUmod_st *module) {
    const char *key = module->key.text;
    rp_print(unit, "namespace module_%s {\n#define %s kernel_%s\n", key, module->name, key);
    rp_print(unit, "#line 1 \"%s.cu\"\n%s\n}\n#undef %s\n", module->label.text, module->source,
             module->name);
    /* Its macros must not reach the next kernel. */
    for (const char *at = module->source; (at = strstr(at, "#define ")); at++) {
        char macro[128];
        if (sscanf(at, "#define %127[A-Za-z0-9_]", macro) == 1) {
            rp_print(unit, "#undef %s\n", macro);
        }
    }
}

static void run_compiler(const char *source, const char *library) {
    const char *arguments[SIM_LENGTH(flags) + 7] = {SIM_COMPILER, optimization(), source,
                                                    host.driver,  "-o",           library};
    memcpy(arguments + 6, flags, sizeof flags);
    pid_t child;
    int error = posix_spawn(&child, SIM_COMPILER, NULL, NULL, (char **)arguments, environ);
    if (error) {
        sim_violation("cannot start %s: %s", SIM_COMPILER, strerror(error));
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (status != 0 || access(library, R_OK) != 0) {
        sim_violation("the kernels in %s do not compile", source);
    }
}

static void add_to_cache(CUmodule *modules, size_t count) {
    rp_writer unit = {0};
    rp_print(&unit, "%s\n#line 1 \"header\"\n%s\n", host.prelude.data, modules[0]->header);
    for (size_t i = 0; i < count; i++) {
        print_kernel(&unit, modules[i]);
    }
    sim_must(rp_writer_status(&unit));
    char *source = sim_format("%s/batch-XXXXXX.cc", host.cache);
    int file = mkostemps(source, 3, O_CLOEXEC);
    if (file < 0 || write(file, unit.data, unit.size) != (ssize_t)unit.size || close(file) != 0) {
        sim_violation("cannot write %s: %s", source, strerror(errno));
    }
    char *library = sim_format("%s.so", source);
    run_compiler(source, library);
    for (size_t i = 0; i < count; i++) {
        char *path = cached_path(modules[i]);
        if (link(library, path) != 0 && errno != EEXIST) {
            sim_violation("cannot make %s: %s", path, strerror(errno));
        }
        free(path);
    }
    unlink(library);
    unlink(source);
    free(library);
    free(source);
    rp_writer_release(&unit);
}

static void load(CUmodule module) {
    char *path = cached_path(module), *symbol = sim_format("kernel_%s", module->key.text);
    module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    struct link_map *map;
    if (!module->library || !(module->entry = (sim_entry *)dlsym(module->library, symbol)) ||
        dlinfo(module->library, RTLD_DI_LINKMAP, &map) != 0) {
        sim_violation("cannot load a kernel: %s", dlerror());
    }
    free(symbol);
    free(path);
    const ElfW(Ehdr) *file = sim_pointer(map->l_addr);
    const ElfW(Phdr) *segments = sim_pointer(map->l_addr + file->e_phoff);
    for (const ElfW(Phdr) *segment = segments; segment < segments + file->e_phnum; segment++) {
        if (segment->p_type == PT_LOAD) { /* the last one counts */
            module->image = (sim_range){map->l_addr, segment->p_vaddr + segment->p_memsz};
            module->shared = (sim_range){map->l_addr + segment->p_vaddr + segment->p_filesz,
                                         segment->p_memsz - segment->p_filesz};
        }
    }
}

static bool is_among(const struct CUmod_st *module, CUmodule *others, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(module->key.text, others[i]->key.text) == 0) {
            return true;
        }
    }
    return false;
}

void sim_compile(CUmodule *modules, size_t count) {
    if (!host.driver) {
        find_host();
    }
    sim_hash header = sim_hash_of(modules[0]->header);
    CUmodule *missing = sim_zeroed(count * sizeof *missing);
    size_t missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        char *all = sim_format("%s %s %s", host.hash.text, header.text, modules[i]->source);
        modules[i]->key = sim_hash_of(all);
        char *path = cached_path(modules[i]);
        if (access(path, R_OK) != 0 && !is_among(modules[i], missing, missing_count)) {
            missing[missing_count++] = modules[i];
        }
        free(path);
        free(all);
    }
    if (missing_count > 0) {
        add_to_cache(missing, missing_count);
    }
    free(missing);
    for (size_t i = 0; i < count; i++) {
        load(modules[i]);
    }
}
