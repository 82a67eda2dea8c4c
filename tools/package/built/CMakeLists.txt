# Stands in for the project when a wheel is made of the build in REPRISE_BUILD.
cmake_minimum_required(VERSION 3.22)
project(reprise_built NONE)
install(SCRIPT ${REPRISE_BUILD}/cmake_install.cmake COMPONENT wheel)
