cmake_minimum_required(VERSION 3.18...4.0)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# NOMINSIZE: nanobind would otherwise optimise the kernels for size.
nanobind_add_module(_native NOMINSIZE FREE_THREADED
  native/module.cpp
  native/gather.cpp
  native/lists.cpp
  native/permute.cpp
  native/ctf/bindings.cpp
  native/ctf/index.cpp
  native/ctf/parse.cpp
  native/image/augment.cpp
  native/image/bindings.cpp
  native/image/boxes.cpp
  native/image/erase.cpp
  native/image/recolor.cpp
  native/image/warp.cpp
  native/image/cntk_color.cpp
  native/image/file.cpp
  native/image/filter.cpp
  native/image/geometry.cpp
  native/image/job.cpp
  native/image/kernels_avx2.cpp
  native/image/kernels_portable.cpp
  native/image/opencv.cpp
  native/image/orientation.cpp
  native/image/render.cpp
  native/image/seek_index.cpp
  native/records/crc32c.cpp
  native/records/csv.cpp
  native/records/formats.cpp
  native/records/json.cpp
  native/records/json_array.cpp
  native/records/packed_rows.cpp
  native/records/parquet.cpp
  native/records/spans.cpp
  native/records/tar.cpp
  native/records/tfrecord.cpp
)
target_include_directories(_native PRIVATE native)
target_compile_definitions(_native PRIVATE FEEDLINE_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
# A fused multiply-add rounds differently, and every CPU must give the same pixels.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off)

find_package(JPEG)
if(JPEG_FOUND)
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
  check_cxx_symbol_exists(jpeg_crop_scanline "cstdio;jpeglib.h" JPEG_IS_TURBO)
endif()
if(JPEG_IS_TURBO)
  target_sources(_native PRIVATE native/image/huffman.cpp native/image/jpeg.cpp native/image/scan.cpp)
  target_compile_definitions(_native PRIVATE FEEDLINE_HAS_JPEG)
  target_link_libraries(_native PRIVATE JPEG::JPEG)
else()
  # pip hides build output, so the warning that users see comes with the first JPEG.
  message(STATUS "libjpeg-turbo was not found: Pillow will decode JPEG files")
endif()

# A wheel that is passed on must hold the licences of the libraries in it.
option(FEEDLINE_FOR_RELEASE "Require libjpeg-turbo, and install the licences of what the wheel bundles")
if(FEEDLINE_FOR_RELEASE)
  if(NOT JPEG_IS_TURBO)
    message(FATAL_ERROR "A wheel needs libjpeg-turbo: install its headers")
  endif()
  find_file(JPEG_LICENCE REQUIRED NO_DEFAULT_PATH PATHS /usr/share
    NAMES doc/libjpeg62-turbo/copyright doc/libjpeg-turbo8/copyright licenses/libjpeg-turbo/LICENSE.md)
  file(GLOB NANOBIND_LICENCE "${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE")
  list(GET NANOBIND_LICENCE 0 NANOBIND_LICENCE)
  install(FILES ${JPEG_LICENCE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/libjpeg-turbo)
  install(FILES ${NANOBIND_LICENCE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
endif()

install(TARGETS _native LIBRARY DESTINATION feedline)
