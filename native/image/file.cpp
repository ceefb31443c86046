#include "image/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace feedline {

Format format_of([[maybe_unused]] std::string_view bytes) {
#ifdef FEEDLINE_HAS_JPEG
  if (bytes.substr(0, 3) == "\xFF\xD8\xFF") return Format::kJpeg;
#endif
#ifdef FEEDLINE_HAS_PNG
  if (bytes.substr(0, 8) == "\x89PNG\r\n\x1A\n") return Format::kPng;
#endif
#ifdef FEEDLINE_HAS_WEBP
  if (bytes.size() >= 12 && bytes.substr(0, 4) == "RIFF" && bytes.substr(8, 4) == "WEBP") return Format::kWebP;
#endif
  return Format::kOther;
}

std::string_view read_picture_file(const std::string& path, int64_t max_bytes, Buffer& buffer) {
  struct File {
    int descriptor;
    ~File() {
      if (descriptor >= 0) close(descriptor);
    }
  } file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};  // opening a named pipe must not block

  struct stat status;
  char start[12];
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > max_bytes || pread(file.descriptor, start, sizeof start, 0) != sizeof start ||
      format_of({start, sizeof start}) == Format::kOther) {
    return {};
  }
  const size_t size = status.st_size;
  char* bytes = reinterpret_cast<char*>(buffer.reserve(size));
  for (size_t done = 0; done < size;) {
    const ssize_t count = read(file.descriptor, bytes + done, size - done);
    if (count <= 0) return {};
    done += count;
  }
  return {bytes, size};
}

}  // namespace feedline
