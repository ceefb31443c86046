// Spans of bytes: from a file into a buffer, and from a buffer into Python's strings.
#include <sys/mman.h>
#include <unistd.h>

#include "records/bindings.h"
#include "records/utf8.h"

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

using Spans = std::vector<std::string_view>;

Spans spans_in(const Bytes& data, const Indices& starts, const Indices& ends) {
  require_spans(data.size(), starts, ends);
  Spans spans(starts.size());
  for (size_t i = 0; i < spans.size(); ++i) spans[i] = text_in(data, starts(i), ends(i));
  return spans;
}

// What is worth copying without the GIL; short items take longer to allocate than to fill.
size_t bulk_of(const Spans& spans) {
  size_t bytes = 0;
  for (const auto span : spans) bytes += span.size();
  return bytes > 128 * spans.size() ? bytes : 0;
}

PyObject* appended(nb::list& items, PyObject* item) {
  if (!item) throw nb::python_error();
  items.append(nb::steal(item));
  return item;
}

nb::list slices(Bytes data, Indices starts, Indices ends) {
  const Spans spans = spans_in(data, starts, ends);
  nb::list items;
  std::vector<char*> places;
  for (const auto span : spans) {
    places.push_back(PyBytes_AS_STRING(appended(items, PyBytes_FromStringAndSize(nullptr, span.size()))));
  }
  {
    ReleasedIfLarge released(bulk_of(spans));
    for (size_t i = 0; i < spans.size(); ++i) std::copy(spans[i].begin(), spans[i].end(), places[i]);
  }
  return items;
}

// Only the allocation holds the GIL. None if some span is not UTF-8.
std::optional<nb::list> decode_in_bulk(const Spans& spans) {
  std::vector<utf8::Shape> shapes;
  {
    Released released;
    for (const auto span : spans) {
      const auto shape = utf8::shape_of(span);
      if (!shape) return std::nullopt;
      shapes.push_back(*shape);
    }
  }
  nb::list items;
  std::vector<void*> places;
  for (const auto shape : shapes) {
    PyObject* item = appended(items, PyUnicode_New(shape.length, shape.largest));
    places.push_back(PyUnicode_DATA(item));
  }
  {
    Released released;
    for (size_t i = 0; i < spans.size(); ++i) {
      const auto [length, largest] = shapes[i];
      if (!largest) {
        std::copy(spans[i].begin(), spans[i].end(), static_cast<char*>(places[i]));
      } else if (largest <= 0xFF) {
        utf8::decode(spans[i], static_cast<Py_UCS1*>(places[i]), length);
      } else if (largest <= 0xFFFF) {
        utf8::decode(spans[i], static_cast<Py_UCS2*>(places[i]), length);
      } else {
        utf8::decode(spans[i], static_cast<Py_UCS4*>(places[i]), length);
      }
    }
  }
  return items;
}

template <bool kLines>
nb::list decode(Bytes data, Indices starts, Indices ends, const char* encoding) {
  Spans spans = spans_in(data, starts, ends);
  for (auto& text : spans) {
    for (const char end : {'\n', '\r'}) {
      if (kLines && !text.empty() && text.back() == end) text.remove_suffix(1);
    }
  }
  if (std::string_view(encoding) == "utf-8") encoding = nullptr;  // which saves looking the name up
  if (!encoding && bulk_of(spans) >= ReleasedIfLarge::kLeastBytes) {
    if (auto items = decode_in_bulk(spans)) return *items;
  }
  nb::list items;
  for (const auto text : spans) appended(items, PyUnicode_Decode(text.data(), text.size(), encoding, nullptr));
  return items;
}

}  // namespace

void bind_spans(nb::module_& module) {
  module.def("read_spans", read_spans);
  module.def("map_file", map_file);
  module.def("slices", slices);
  module.def("decode_slices", decode<false>);
  module.def("decode_lines", decode<true>);
  module.def("line_ends", [](Bytes data, uint8_t newline) {
    std::vector<int64_t> ends;
    {
      ReleasedIfLarge released(data.size());
      for (size_t at = 0; (at = text_in(data).find(newline, at) + 1);) ends.push_back(at);
    }
    return as_array(std::move(ends));
  });
}

}  // namespace feedline
