#include "store/safetensors.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "core/descriptor.h"
#include "core/files.h"
#include "core/json_view.h"
#include "core/staged_file.h"

namespace pipeplan {
namespace {

namespace fs = std::filesystem;

// An index names the files that count, where a folder also has the weights in another form.
std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".safetensors") files.insert(entry.path());
  }
  for (const std::string stem : {"model", "diffusion_pytorch_model"}) {
    if (const fs::path whole = folder / (stem + ".safetensors"); files.contains(whole)) {
      return {whole};
    }
    const fs::path index = folder / (stem + ".safetensors.index.json");
    if (!fs::exists(index, error)) continue;
    const JsonView places = JsonView::read(index).at("weight_map");
    files.clear();
    for (const std::string& name : places.keys()) {
      files.insert(folder / fs::path(places.at(name).text()).filename());
    }
    break;
  }
  return files;
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);  // A pipe would wait for its writer.
  struct stat status {};
  if (!file.is_open() || ::fstat(file.number(), &status) != 0) refuse_read(path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    throw InputError(printable(path), "this is empty, or not a plain file", "check the path");
  }
  const void* start = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) refuse_read(path);  // NOLINT(performance-no-int-to-ptr): the macro's.
  bytes_ = {static_cast<const char*>(start), static_cast<std::size_t>(status.st_size)};
}

MappedFile::~MappedFile() { ::munmap(const_cast<char*>(bytes_.data()), bytes_.size()); }

std::set<std::string> tensor_files_at(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  // A diffusers pipeline keeps its denoiser in a folder of its own.
  fs::path folder = path;
  for (const char* denoiser : {"transformer", "unet"}) {
    if (fs::is_directory(fs::path(path) / denoiser, error)) folder = fs::path(path) / denoiser;
  }
  std::set<std::string> files = files_in(folder);
  if (files.empty()) {
    throw InputError(
        printable(path), "the folder has no .safetensors file",
        "download the weights in that format, or start from nothing with --init random");
  }
  return files;
}

TensorFiles::TensorFiles(const std::string& path) : path_(path) {
  for (const std::string& file : tensor_files_at(path)) add(file);
}

void TensorFiles::add(const std::string& file) {
  const MappedFile& mapped = *files_.emplace_back(std::make_unique<MappedFile>(file));
  tensors_.merge(index_tensors(file, mapped.bytes()));
}

const StoredTensor* TensorFiles::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() ? &found->second : nullptr;
}

void write_tensors(const std::string& path, const std::vector<TensorToWrite>& tensors) {
  const auto size_of = [](const TensorToWrite& tensor) {
    return TensorType{tensor.shape}.elements() * stored_bits(tensor.dtype) / 8;
  };
  nlohmann::json header{{"__metadata__", {{"format", "pt"}}}};
  std::int64_t end = 0;
  for (const TensorToWrite& tensor : tensors) {
    const std::int64_t begin = std::exchange(end, end + size_of(tensor));
    header[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  text.insert(0, reinterpret_cast<const char*>(&length), sizeof length);

  // A fixed name, so that the next attempt overwrites what a killed process left.
  StagedFile file(path, std::filesystem::path(path).filename().string() + ".partial");
  file.write(text);
  for (const TensorToWrite& tensor : tensors) {
    std::vector<char> bytes(size_of(tensor));
    tensor.produce(bytes.data());
    file.write({bytes.data(), bytes.size()});
  }
  file.commit();
}

std::string stored_dtype(DType type) {
  static const std::map<DType, std::string> names{
      {DType::fp32, "F32"}, {DType::bf16, "BF16"}, {DType::fp16, "F16"}, {DType::int64, "I64"}};
  return names.at(type);
}

}  // namespace pipeplan
