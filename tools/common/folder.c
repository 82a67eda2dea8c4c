#include "common/folder.h"

#include "common/report.h"

#include <reprise/tensor_file.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

rp_status save_in_folder(const char *folder, const char *name, const rp_array *array) {
    if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
        return rp_fail(RP_IO_ERROR, "cannot make the folder %s: %s", folder, strerror(errno));
    }
    char *path = NULL;
    if (asprintf(&path, "%s/%s.npy", folder, name) < 0) {
        return out_of_memory();
    }
    rp_status status = rp_npy_save(path, array);
    free(path);
    return status;
}
