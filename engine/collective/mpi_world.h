/* The process's MPI: starting and ending it, and making communicators of all its ranks. */
#ifndef RP_ENGINE_COLLECTIVE_MPI_WORLD_H
#define RP_ENGINE_COLLECTIVE_MPI_WORLD_H

#include "engine/collective/mpi_module.h"

#define RP_MPI_NAME_BYTES 16

/* Calls a function of the module, once rp_mpi_world has succeeded, and gives a status. */
#define RP_MPI(function, ...)                                                                      \
    (rp_mpi_enter() ? rp_mpi_leave(rp_mpi->function(__VA_ARGS__)) : rp_mpi_has_ended())

extern const rp_mpi_module *rp_mpi;
bool rp_mpi_enter(void);
RP_MUST_USE rp_status rp_mpi_leave(int code);
RP_MUST_USE rp_status rp_mpi_has_ended(void);

/* A copy of the world, shared with those who ask by the same name. */
RP_MUST_USE rp_status rp_mpi_copy_world(const uint8_t name[RP_MPI_NAME_BYTES],
                                        rp_patience *patience, rp_mpi_handle *out_ranks);

/* Passes `status` on. If it is a timeout, the process will not wait for the others at its exit. */
RP_MUST_USE rp_status rp_mpi_note_silence(rp_status status);

#endif
