#include "image/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace feedline {

std::string_view read_jpeg_file(const std::string& path, int64_t max_bytes, Buffer& buffer) {
  struct File {
    int descriptor;
    ~File() {
      if (descriptor >= 0) close(descriptor);
    }
  } file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};  // opening a named pipe must not block

  struct stat status;
  char start[3];
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > max_bytes || pread(file.descriptor, start, sizeof start, 0) != sizeof start ||
      !looks_like_jpeg({start, sizeof start})) {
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
