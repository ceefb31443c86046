// Spans of bytes: from a file into a buffer, and from a buffer into Python's strings.
#include <sys/mman.h>
#include <unistd.h>

#include "records/bindings.h"

namespace feedline {
namespace {

// False if the file ends too soon.
bool read_spans(int descriptor, Indices starts, Indices sizes, Indices places, Vector<uint8_t> out) {
  require(starts.size() == sizes.size() && starts.size() == places.size(), "the sizes differ");
  for (size_t i = 0; i < starts.size(); ++i) require(within(places(i), sizes(i), out.size()), "a span is out of range");
  ssize_t count = 1;
  {
    Released released;
    for (size_t i = 0; i < starts.size() && count > 0;) {
      const int64_t start = starts(i), place = places(i);
      int64_t size = 0;
      for (; i < starts.size() && starts(i) == start + size && places(i) == place + size; ++i) size += sizes(i);
      for (int64_t done = 0; done < size && count > 0; done += count) {
        do {
          count = pread(descriptor, out.data() + place + done, size - done, start + done);
        } while (count < 0 && errno == EINTR);
      }
    }
    if (count < 0) count = -errno;
  }
  if (count < 0) raise_os_error(static_cast<int>(-count));
  return count > 0;
}

// Python's own mmap keeps a descriptor for each mapping.
nb::object map_file(int descriptor, size_t size) {
  using Mapping = std::pair<void*, size_t>;
  void* const memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) raise_os_error(errno);
  nb::capsule owner(new Mapping(memory, size), [](void* kept) noexcept {
    const auto* mapping = static_cast<Mapping*>(kept);
    munmap(mapping->first, mapping->second);
    delete mapping;
  });
  return nb::ndarray<nb::numpy, const uint8_t>(memory, {size}, owner).cast();
}

template <typename Make>
nb::list each_span(const Bytes& data, const Indices& starts, const Indices& ends, Make make) {
  require_spans(data.size(), starts, ends);
  nb::list items;
  for (size_t i = 0; i < starts.size(); ++i) {
    const nb::object item = nb::steal(make(text_in(data, starts(i), ends(i))));
    if (!item.is_valid()) throw nb::python_error();
    items.append(item);
  }
  return items;
}

template <bool kLines>
nb::list decode(Bytes data, Indices starts, Indices ends, const char* encoding) {
  if (std::string_view(encoding) == "utf-8") encoding = nullptr;  // which saves looking the name up
  return each_span(data, starts, ends, [&](std::string_view text) {
    for (const char end : {'\n', '\r'}) {
      if (kLines && !text.empty() && text.back() == end) text.remove_suffix(1);
    }
    return PyUnicode_Decode(text.data(), text.size(), encoding, nullptr);
  });
}

}  // namespace

void bind_spans(nb::module_& module) {
  module.def("read_spans", read_spans);
  module.def("map_file", map_file);
  module.def("slices", [](Bytes data, Indices starts, Indices ends) {
    return each_span(data, starts, ends,
                     [](std::string_view s) { return PyBytes_FromStringAndSize(s.data(), s.size()); });
  });
  module.def("decode_slices", decode<false>);
  module.def("decode_lines", decode<true>);
  module.def("line_ends", [](Bytes data, uint8_t newline) {
    std::vector<int64_t> ends;
    for (size_t at = 0; (at = text_in(data).find(newline, at) + 1);) ends.push_back(at);
    return as_array(std::move(ends));
  });
}

}  // namespace feedline
