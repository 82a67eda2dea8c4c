/* An image is a table of jumps to the C library, then the sections of each object. It is small
 * enough for every relocation to reach across it. */
#include "engine/cpu/loader.h"

#include "base/arithmetic.h"
#include "engine/cpu/machine.h"

#include <elf.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MOST_SECTIONS = 32,
    ALIGNMENT = 64,
    LARGEST_IMAGE = 1 << 27
};

#define IMPORT(name)                                                                               \
    { #name, (void (*)(void))(name) }
#define IMPORT_MATH(name) IMPORT(name), IMPORT(name##f)

static const struct {
    const char *name;
    void (*function)(void);
} imports[] = {
    IMPORT_MATH(exp),
    IMPORT_MATH(log),
    IMPORT_MATH(tanh),
    IMPORT_MATH(erf),
    IMPORT_MATH(expm1),
    IMPORT_MATH(log1p),
    IMPORT_MATH(sin),
    IMPORT_MATH(cos),
    IMPORT_MATH(tan),
    IMPORT_MATH(asin),
    IMPORT_MATH(acos),
    IMPORT_MATH(atan),
    IMPORT_MATH(sinh),
    IMPORT_MATH(cosh),
    IMPORT_MATH(asinh),
    IMPORT_MATH(acosh),
    IMPORT_MATH(atanh),
    IMPORT_MATH(pow),
    IMPORT_MATH(atan2),
    IMPORT_MATH(fmod),
    IMPORT(memcpy),
    IMPORT(memset),
    {RP_HAS_DOTS_SYMBOL, (void (*)(void))rp_machine_has_dots},
};

typedef struct object {
    rp_bytes file;
    uint32_t section_count;
    Elf64_Shdr sections[MOST_SECTIONS];
    size_t places[MOST_SECTIONS]; /* in the image; 0 for a section that is not loaded */
    const Elf64_Shdr *symbols;
} object;

static rp_status refuse(const char *reason) {
    return rp_fail(RP_INTERNAL_ERROR, "a kernel's code cannot be loaded: %s", reason);
}

static bool lies_within(uint64_t offset, uint64_t size, uint64_t whole) {
    return offset <= whole && size <= whole - offset;
}

/* Entry `index` of a section that is a table. The file need not be aligned. */
static bool read_entry(const object *o, const Elf64_Shdr *table, size_t index, void *out_entry,
                       size_t size) {
    bool exists = index < table->sh_size / size;
    if (exists) {
        memcpy(out_entry, o->file.data + table->sh_offset + index * size, size);
    }
    return exists;
}

static bool is_named(const object *o, const Elf64_Sym *symbol, const char *name) {
    const Elf64_Shdr *names = &o->sections[o->symbols->sh_link];
    size_t size = strlen(name) + 1;
    return lies_within(symbol->st_name, size, names->sh_size) &&
           memcmp(o->file.data + names->sh_offset + symbol->st_name, name, size) == 0;
}

static rp_status read_headers(object *o) {
    Elf64_Ehdr header = {0};
    read_entry(o, &(Elf64_Shdr){.sh_size = o->file.size}, 0, &header, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_REL || header.e_machine != rp_machine_number) {
        return refuse("it is not a relocatable object for this machine");
    }
    o->section_count = header.e_shnum;
    size_t size = o->section_count * sizeof(Elf64_Shdr);
    if (o->section_count > MOST_SECTIONS || !lies_within(header.e_shoff, size, o->file.size)) {
        return refuse("its table of sections is damaged");
    }
    memcpy(o->sections, o->file.data + header.e_shoff, size);
    return RP_OK;
}

/* Gives the sections places from `*end` on. */
static rp_status place_sections(object *o, size_t *end) {
    RP_TRY(read_headers(o));
    for (uint32_t i = 0; i < o->section_count; i++) {
        const Elf64_Shdr *section = &o->sections[i];
        if (!lies_within(section->sh_offset, section->sh_size, o->file.size) ||
            section->sh_link >= o->section_count || section->sh_type == SHT_REL) {
            return refuse("a section is damaged");
        }
        o->symbols = section->sh_type == SHT_SYMTAB ? section : o->symbols;
        if (!(section->sh_flags & SHF_ALLOC)) {
            continue;
        }
        if (section->sh_type != SHT_PROGBITS || (section->sh_flags & SHF_WRITE) ||
            section->sh_addralign > 4096) {
            return refuse("it has a section that is neither code nor constants");
        }
        o->places[i] = (size_t)rp_round_up((int64_t)*end,
                                           rp_max_i64(ALIGNMENT, (int64_t)section->sh_addralign));
        *end = o->places[i] + section->sh_size;
    }
    return o->symbols ? RP_OK : refuse("it has no symbols");
}

/* False for a symbol that is neither in the object nor imported. */
static bool find_symbol(const object *o, const Elf64_Sym *symbol, size_t *out_place) {
    if (symbol->st_shndx != SHN_UNDEF) {
        bool loaded = symbol->st_shndx < o->section_count && o->places[symbol->st_shndx];
        *out_place = loaded ? o->places[symbol->st_shndx] + symbol->st_value : 0;
        return loaded && symbol->st_value <= o->sections[symbol->st_shndx].sh_size;
    }
    for (size_t i = 0; i < RP_COUNT_OF(imports); i++) {
        if (is_named(o, symbol, imports[i].name)) {
            *out_place = i * RP_JUMP_BYTES;
            return true;
        }
    }
    return false;
}

static rp_status relocate(const object *o, const Elf64_Shdr *table, uint8_t *pages) {
    uint32_t section = table->sh_info;
    Elf64_Rela relocation;
    for (size_t i = 0; read_entry(o, table, i, &relocation, sizeof relocation); i++) {
        Elf64_Sym symbol;
        size_t place = 0;
        if (!read_entry(o, o->symbols, ELF64_R_SYM(relocation.r_info), &symbol, sizeof symbol) ||
            !find_symbol(o, &symbol, &place)) {
            return refuse("it needs a symbol that kernels may not use");
        }
        if (section >= o->section_count || !o->places[section] ||
            !lies_within(relocation.r_offset, sizeof(uint32_t), o->sections[section].sh_size) ||
            !rp_machine_relocate(ELF64_R_TYPE(relocation.r_info),
                                 pages + o->places[section] + relocation.r_offset,
                                 (uintptr_t)pages + place + (uintptr_t)relocation.r_addend)) {
            return refuse("it needs a relocation that kernels may not use");
        }
    }
    return RP_OK;
}

static bool lies_in_code(const object *o, const Elf64_Sym *symbol) {
    return symbol->st_shndx < o->section_count &&
           (o->sections[symbol->st_shndx].sh_flags & SHF_EXECINSTR) &&
           symbol->st_value < o->sections[symbol->st_shndx].sh_size;
}

static rp_status link_object(const object *o, uint8_t *pages, rp_kernel_function **out_function) {
    for (uint32_t i = 0; i < o->section_count; i++) {
        if (o->places[i]) {
            memcpy(pages + o->places[i], o->file.data + o->sections[i].sh_offset,
                   o->sections[i].sh_size);
        }
    }
    for (uint32_t i = 0; i < o->section_count; i++) {
        if (o->sections[i].sh_type == SHT_RELA) {
            RP_TRY(relocate(o, &o->sections[i], pages));
        }
    }
    Elf64_Sym symbol;
    for (size_t i = 0; read_entry(o, o->symbols, i, &symbol, sizeof symbol); i++) {
        size_t place = 0;
        if (is_named(o, &symbol, RP_KERNEL_SYMBOL) && lies_in_code(o, &symbol) &&
            find_symbol(o, &symbol, &place)) {
            *out_function = (rp_kernel_function *)(pages + place);
            return RP_OK;
        }
    }
    return refuse("it has no function");
}

/* Without pages, only measures. */
static rp_status fill(const rp_bytes *objects, size_t count, rp_image *image,
                      rp_kernel_function **out_functions) {
    image->size = RP_COUNT_OF(imports) * RP_JUMP_BYTES;
    for (size_t i = 0; image->pages && i < RP_COUNT_OF(imports); i++) {
        rp_machine_write_jump(image->pages + i * RP_JUMP_BYTES, (uintptr_t)imports[i].function);
    }
    for (size_t i = 0; i < count; i++) {
        object o = {.file = objects[i]};
        RP_TRY(place_sections(&o, &image->size));
        if (image->pages) {
            RP_TRY(link_object(&o, image->pages, &out_functions[i]));
        }
    }
    return image->size <= LARGEST_IMAGE
               ? RP_OK
               : rp_fail(RP_UNSUPPORTED, "the graph needs more than 128 MiB of code");
}

rp_status rp_image_load(const rp_bytes *objects, size_t count, rp_image *out_image,
                        rp_kernel_function **out_functions) {
    rp_image image = {0};
    RP_TRY(fill(objects, count, &image, out_functions));
    size_t size = image.size;
    image.pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image.pages == MAP_FAILED) {
        return rp_out_of_memory();
    }
    rp_status status = fill(objects, count, &image, out_functions);
    if (!status && mprotect(image.pages, size, PROT_READ | PROT_EXEC) != 0) {
        status =
            rp_fail(RP_UNSUPPORTED, "this process may not run generated code: %s", strerror(errno));
    }
    if (status) {
        munmap(image.pages, size);
        return status;
    }
    __builtin___clear_cache((char *)image.pages, (char *)image.pages + size);
    *out_image = image;
    return RP_OK;
}

void rp_image_release(rp_image *image) {
    if (image->pages) {
        munmap(image->pages, image->size);
    }
    *image = (rp_image){0};
}
