#include "sim/process/kernel/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>

#include "sim/host/system.hpp"

namespace verbstorm::process {
namespace {

std::uint64_t inode_of(int descriptor) {
  struct stat status{};
  ::fstat(descriptor, &status);
  return status.st_ino;
}

std::array<host::Descriptor, 2> make_pipe() {
  std::array<int, 2> ends{};
  host::checked(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {host::Descriptor(ends[0]), host::Descriptor(ends[1])};
}

std::string path_of(const host::Descriptor& descriptor) {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), descriptor.get());
}

}  // namespace

void File::set_ready(bool ready) {
  ready_ = ready;
  if (!ready) return;
  new_edge_ = true;
  simulation_.scheduler().wake_all(readers);
  simulation_.wake_pollers();
  simulation_.note_activity();
}

void File::follow(int signal) {
  signal_ = signal;
  simulation_.files->followers_[signal] = this;
  simulation_.environment.descriptors().set_nonblocking(signal);
}

Files::Files(Simulation& simulation) : simulation_(simulation) {
  simulation.environment.descriptors().on_change = [this](int signal, bool ready) {
    if (const auto found = followers_.find(signal); found != followers_.end())
      found->second->set_ready(ready);
  };
  for (Stream& stream : streams_) {
    auto [out, in] = make_pipe();
    ::fcntl(out.get(), F_SETFL, O_NONBLOCK);
    stream.inode = inode_of(in.get());
    stream.in = std::move(in);
    stream.out = std::move(out);
  }
}

Word Files::open(Thread& thread, std::shared_ptr<File> file, int flags) {
  auto [out, in] = make_pipe();
  const Word descriptor =
      thread.run(SYS_open, thread.lend_text(path_of(out)), O_RDONLY | (flags & (O_CLOEXEC | O_NONBLOCK)));
  file->pipe_ = std::move(in);
  open_.emplace_back(inode_of(out.get()), std::move(file));
  out = {};
  if (descriptor < 0) release_closed();
  return descriptor;
}

std::shared_ptr<File> Files::find(const FileFacts& facts) const {
  if (facts.mode != S_IFIFO) return nullptr;
  const auto found = std::ranges::find_if(open_, [&](const auto& each) { return each.first == facts.inode; });
  return found != open_.end() ? found->second : nullptr;
}

void Files::show_readiness() {
  for (const auto& [inode, file] : open_) {
    char byte = 0;
    if (file->shown_ && (!file->ready_ || file->new_edge_)) {
      // To keep a reading end would hide that the program has closed its own.
      const host::Descriptor out(::open(path_of(file->pipe_).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
      file->shown_ = ::read(out.get(), &byte, 1) != 1;
    }
    if (file->ready_ && !file->shown_) file->shown_ = ::write(file->pipe_.get(), &byte, 1) == 1;
    file->new_edge_ = false;
  }
}

void Files::release_closed() {
  std::vector<pollfd> ends;
  ends.reserve(open_.size());
  for (const auto& [inode, file] : open_) ends.push_back({file->pipe_.get(), 0, 0});
  ::poll(ends.data(), ends.size(), 0);
  std::vector<std::shared_ptr<File>> closed;
  for (std::size_t at = 0; at < ends.size(); ++at) {
    if (ends[at].revents != 0) closed.push_back(std::move(open_[at].second));
  }
  std::erase_if(open_, [](const auto& each) { return !each.second; });
  for (const std::shared_ptr<File>& file : closed) {
    std::erase_if(followers_, [&](const auto& each) { return each.second == file.get(); });
    file->release();
  }
}

bool Files::is_stream(const FileFacts& facts) const {
  return facts.mode == S_IFIFO && std::ranges::count(streams_, facts.inode, &Stream::inode) != 0;
}

void Files::drain_streams() {
  std::array<char, 16384> bytes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  for (int number = STDOUT_FILENO; const Stream& stream : streams_) {
    for (ssize_t size = 0; (size = ::read(stream.out.get(), bytes.data(), bytes.size())) > 0;)
      simulation_.settings.output(number, {bytes.data(), static_cast<std::size_t>(size)});
    ++number;
  }
}

}  // namespace verbstorm::process
