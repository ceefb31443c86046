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
  native/gather_bindings.cpp
  native/lists.cpp
  native/pack.cpp
  native/permute.cpp
  native/audio/log_mel.cpp
  native/coco/annotations.cpp
  native/coco/bindings.cpp
  native/coco/masks.cpp
  native/coco/picture_size.cpp
  native/ctf/bindings.cpp
  native/ctf/index.cpp
  native/ctf/parse.cpp
  native/ctf/short_numbers.cpp
  native/image/augment.cpp
  native/image/bindings.cpp
  native/image/blur.cpp
  native/image/boxes.cpp
  native/image/erase.cpp
  native/image/extend.cpp
  native/image/recolor.cpp
  native/image/recolor_avx2.cpp
  native/image/warp.cpp
  native/image/yuv.cpp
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
  native/image/jpeg/seek_index.cpp
  native/records/crc32c.cpp
  native/records/csv.cpp
  native/records/csv_kinds.cpp
  native/records/formats.cpp
  native/records/json.cpp
  native/records/json_array.cpp
  native/records/json_survey.cpp
  native/records/parquet.cpp
  native/records/spans.cpp
  native/records/tar.cpp
  native/records/tfrecord.cpp
  native/tables/ids.cpp
  native/tables/leaves.cpp
)
target_include_directories(_native PRIVATE native)
target_compile_definitions(_native PRIVATE FEEDLINE_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
# A fused multiply-add rounds differently, and every CPU must give the same pixels.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off)
set_source_files_properties(native/image/erase.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno)  # for a vector sqrt

find_package(JPEG)
if(JPEG_FOUND)
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
  check_cxx_symbol_exists(jpeg_crop_scanline "cstdio;jpeglib.h" JPEG_IS_TURBO)
endif()
find_path(DEFLATE_HEADERS libdeflate.h)
find_library(DEFLATE_LIBRARY deflate)
find_path(WEBP_HEADERS webp/demux.h)
find_library(WEBP_LIBRARY webp)
find_library(WEBP_DEMUX webpdemux)

option(FEEDLINE_FOR_RELEASE "Require the libraries for pictures, and install the licences of what the wheel bundles")

# Pillow decodes a format whose library is missing. pip hides build output, so users are warned at the first such file.
function(add_decoder format library)
  cmake_parse_arguments(PARSE_ARGV 2 THE "" "" "IF;HEADERS;LINK;SOURCES;LICENCES")
  if(NOT (${THE_IF}))
    if(FEEDLINE_FOR_RELEASE)
      message(FATAL_ERROR "A wheel needs ${library}: install its headers")
    endif()
    message(STATUS "${library} was not found: Pillow will decode ${format} files")
    return()
  endif()
  list(TRANSFORM THE_SOURCES PREPEND native/image/)
  target_sources(_native PRIVATE ${THE_SOURCES})
  target_compile_definitions(_native PRIVATE FEEDLINE_HAS_${format})
  target_include_directories(_native SYSTEM PRIVATE ${THE_HEADERS})
  target_link_libraries(_native PRIVATE ${THE_LINK})
  # A wheel that is passed on must hold the licences of the libraries in it.
  if(FEEDLINE_FOR_RELEASE)
    find_file(${format}_LICENCE REQUIRED NO_DEFAULT_PATH PATHS /usr/share NAMES ${THE_LICENCES})
    install(FILES ${${format}_LICENCE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${library})
  endif()
endfunction()

add_decoder(JPEG libjpeg-turbo IF JPEG_IS_TURBO HEADERS ${JPEG_INCLUDE_DIRS} LINK JPEG::JPEG
  SOURCES jpeg/baseline.cpp jpeg/kernels_avx2.cpp jpeg/kernels_portable.cpp jpeg/planes.cpp jpeg/progressive.cpp
    jpeg/runs.cpp jpeg/scan_bits.cpp jpeg/source.cpp jpeg/walker.cpp
    jpeg/avx512/assembler.cpp jpeg/avx512/wave.cpp jpeg/avx512/wave_decoder.cpp
  LICENCES doc/libjpeg62-turbo/copyright doc/libjpeg-turbo8/copyright licenses/libjpeg-turbo/LICENSE.md)
add_decoder(PNG libdeflate IF DEFLATE_HEADERS AND DEFLATE_LIBRARY HEADERS ${DEFLATE_HEADERS} LINK ${DEFLATE_LIBRARY}
  SOURCES png/chunks.cpp png/source.cpp
  LICENCES doc/libdeflate0/copyright licenses/libdeflate/COPYING)
add_decoder(WEBP libwebp IF WEBP_HEADERS AND WEBP_LIBRARY AND WEBP_DEMUX HEADERS ${WEBP_HEADERS}
  LINK ${WEBP_DEMUX} ${WEBP_LIBRARY}
  SOURCES webp.cpp
  LICENCES doc/libwebp-dev/copyright licenses/libwebp/COPYING)

if(FEEDLINE_FOR_RELEASE)
  file(GLOB NANOBIND_LICENCE "${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE")
  list(GET NANOBIND_LICENCE 0 NANOBIND_LICENCE)
  install(FILES ${NANOBIND_LICENCE} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
endif()

install(TARGETS _native LIBRARY DESTINATION feedline)
