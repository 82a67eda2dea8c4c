/* Folders of .npy files. */
#ifndef RP_TOOLS_COMMON_FOLDER_H
#define RP_TOOLS_COMMON_FOLDER_H

#include <reprise/array.h>

/* Writes FOLDER/NAME.npy, making the folder if it is missing. */
RP_MUST_USE rp_status save_in_folder(const char *folder, const char *name, const rp_array *array);

#endif
