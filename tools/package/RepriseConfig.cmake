# find_package(Reprise) gives the target Reprise::reprise.
include("${CMAKE_CURRENT_LIST_DIR}/RepriseTargets.cmake")
