# What `cmake --install` installs (docs/install.md). Nothing installed knows its prefix, so the
# whole tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(templates ${CMAKE_CURRENT_LIST_DIR})
set(generated ${PROJECT_BINARY_DIR}/package)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Reprise)

# The same search paths serve in the build folder, in a wheel and under a prefix.
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(reprise reprise-cli ${modules} PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET reprise-cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${lib_from_bin} $ORIGIN/../lib)
set_property(TARGET ${modules} APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)

install(TARGETS reprise EXPORT Reprise INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS reprise-cli)
if(modules)
  install(TARGETS ${modules} DESTINATION ${CMAKE_INSTALL_LIBDIR}/reprise)
endif()
install(DIRECTORY include/reprise TYPE INCLUDE)

install(EXPORT Reprise NAMESPACE Reprise:: FILE RepriseTargets.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(${generated}/RepriseConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${templates}/RepriseConfig.cmake ${generated}/RepriseConfigVersion.cmake
        DESTINATION ${cmake_folder})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${templates}/reprise.pc.in ${generated}/reprise.pc @ONLY)
install(FILES ${generated}/reprise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES ${templates}/completion.sh RENAME reprise
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(CMAKE_CROSSCOMPILING)
  message(STATUS "The man page is made by running the command, so a cross build has none")
elseif(NOT SKBUILD)
  add_custom_command(OUTPUT ${generated}/reprise.1 VERBATIM
    COMMAND ${templates}/man_page.sh $<TARGET_FILE:reprise-cli> ${PROJECT_SOURCE_DIR}/docs/cli.md
            ${generated}/reprise.1
    DEPENDS reprise-cli ${templates}/man_page.sh ${templates}/man_page.awk docs/cli.md)
  add_custom_target(man-page ALL DEPENDS ${generated}/reprise.1)
  install(FILES ${generated}/reprise.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

# The part of a wheel that is not the Python package, installed only as `--component wheel`.
set(native reprise/_native)
set(wheel_only COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS reprise LIBRARY DESTINATION ${native}/lib NAMELINK_SKIP ${wheel_only})
install(TARGETS reprise-cli DESTINATION ${native}/bin ${wheel_only})
if(modules)
  install(TARGETS ${modules} DESTINATION ${native}/lib/reprise ${wheel_only})
endif()
install(FILES tools/python/_reprise_command.py DESTINATION . ${wheel_only})
# A wheel holds no symbolic links, so the library takes the place of its own.
install(CODE "set(lib \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${native}/lib\")
  file(RENAME \"\${lib}/$<TARGET_FILE_NAME:reprise>\" \"\${lib}/$<TARGET_SONAME_FILE_NAME:reprise>\")"
        ${wheel_only})
