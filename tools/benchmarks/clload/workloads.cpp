#include "tools/benchmarks/clload/workloads.hpp"

#include <clblast.h>

#include <numeric>

namespace vmcg::clload {
namespace {

constexpr const char* source = R"(
kernel void churn(global uint* out, uint turns) {
    uint x = get_global_id(0);
    for (uint turn = 0; turn < turns; ++turn) {
        x = (x ^ x >> 7) * 2654435761u + turn;
    }
    out[get_global_id(0)] = x;
}
kernel void add(global uint* sum, uint amount) {
    *sum += amount;
})";

void expect(bool right) {
    if (!right) {
        throw std::runtime_error("the device's result is wrong");
    }
}

class OnQueue : public Workload {
protected:
    explicit OnQueue(cl::CommandQueue given) : queue(std::move(given)) {}

    cl::Kernel kernel_named(const char* name) const { return {cl::Program(context, source, true), name}; }
    template <typename T>
    cl::Buffer buffer_of(std::vector<T>& values) const {
        return {context, CL_MEM_COPY_HOST_PTR, values.size() * sizeof(T), values.data()};
    }
    template <typename T>
    void read(const cl::Buffer& buffer, std::vector<T>& values) const {
        queue.enqueueReadBuffer(buffer, CL_TRUE, 0, values.size() * sizeof(T), values.data());
    }

    cl::CommandQueue queue;
    cl::Context context = queue.getInfo<CL_QUEUE_CONTEXT>();
};

// Keeps a second launch behind the one that it waits for, so that it fills the device.
class Churn final : public OnQueue {
public:
    Churn(const cl::CommandQueue& given, unsigned turns) : OnQueue(given), turns_(turns) {
        kernel_.setArg(0, out_);
        kernel_.setArg(1, turns_);
    }

    void step() override {
        const cl::Event oldest = newest_() != nullptr ? newest_ : launch();
        newest_ = launch();
        oldest.wait();
    }

    void verify() override {
        read(out_, values_);
        newest_ = cl::Event();
        for (cl_uint item = 0; item < values_.size(); item += 1021) {
            cl_uint x = item;
            for (cl_uint turn = 0; turn < turns_; ++turn) {
                x = (x ^ x >> 7) * 2654435761U + turn;
            }
            expect(values_[item] == x);
        }
    }

private:
    cl::Event launch() {
        cl::Event event;
        queue.enqueueNDRangeKernel(kernel_, cl::NullRange, values_.size(), 64, nullptr, &event);
        queue.flush();
        return event;
    }

    cl_uint turns_;
    std::vector<cl_uint> values_ = std::vector<cl_uint>(16384);
    cl::Buffer out_ = buffer_of(values_);
    cl::Kernel kernel_ = kernel_named("churn");
    cl::Event newest_;
};

class TinyLaunch final : public OnQueue {
public:
    explicit TinyLaunch(const cl::CommandQueue& given) : OnQueue(given) { kernel_.setArg(0, buffer_); }

    void step() override {
        expected_ += ++amount_;
        kernel_.setArg(1, amount_);
        queue.enqueueNDRangeKernel(kernel_, cl::NullRange, 1, 1);
        verify();
    }

    void verify() override {
        read(buffer_, sum_);
        expect(sum_[0] == expected_);
    }

private:
    cl_uint amount_ = 0;
    cl_uint expected_ = 0;
    std::vector<cl_uint> sum_{0};
    cl::Buffer buffer_ = buffer_of(sum_);
    cl::Kernel kernel_ = kernel_named("add");
};

class LargeCopy final : public OnQueue {
public:
    LargeCopy(const cl::CommandQueue& given, size_t mebibytes, bool writes)
        : OnQueue(given),
          writes_(writes),
          sent_((mebibytes << 20) / sizeof(cl_uint)),
          received_(sent_.size()) {
        std::iota(sent_.begin(), sent_.end(), 1);
        buffer_ = buffer_of(writes ? received_ : sent_);
    }

    void step() override {
        if (writes_) {
            ++sent_.back();
            queue.enqueueWriteBuffer(buffer_, CL_TRUE, 0, sent_.size() * sizeof(cl_uint), sent_.data());
        } else {
            read(buffer_, received_);
        }
    }

    void verify() override {
        if (writes_) {
            read(buffer_, received_);
        }
        expect(received_ == sent_);
    }

private:
    bool writes_;
    std::vector<cl_uint> sent_;
    std::vector<cl_uint> received_;
    cl::Buffer buffer_;
};

// The elements are small integers, so that every sum is exact.
class MatrixProduct final : public OnQueue {
public:
    MatrixProduct(const cl::CommandQueue& given, size_t side)
        : OnQueue(given), side_(side), a_(side * side), b_(side * side), c_(side * side) {
        for (size_t index = 0; index < a_.size(); ++index) {
            a_[index] = static_cast<float>(index % 7);
            b_[index] = static_cast<float>(index % 11) - 5;
        }
        buffers_ = {buffer_of(a_), buffer_of(b_), buffer_of(c_)};
    }

    void step() override {
        using namespace clblast;
        const StatusCode status =
            Gemm(Layout::kRowMajor, Transpose::kNo, Transpose::kNo, side_, side_, side_, 1.0F, buffers_[0](),
                 0, side_, buffers_[1](), 0, side_, 0.0F, buffers_[2](), 0, side_, &queue());
        if (status != StatusCode::kSuccess) {
            throw cl::Error(static_cast<cl_int>(status), "CLBlast's Gemm");
        }
        queue.finish();
    }

    void verify() override {
        read(buffers_[2], c_);
        for (size_t index = 0; index < c_.size(); index += 997) {
            float sum = 0;
            for (size_t k = 0; k < side_; ++k) {
                sum += a_[index / side_ * side_ + k] * b_[k * side_ + index % side_];
            }
            expect(c_[index] == sum);
        }
    }

private:
    size_t side_;
    std::vector<float> a_, b_, c_;
    std::array<cl::Buffer, 3> buffers_;
};

}  // namespace

std::unique_ptr<Workload> make_workload(const std::string& name, const cl::CommandQueue& queue,
                                        unsigned size) {
    if (name == "kernel") {
        return std::make_unique<Churn>(queue, size != 0 ? size : 1000);
    }
    if (name == "launch") {
        return std::make_unique<TinyLaunch>(queue);
    }
    if (name == "gemm") {
        return std::make_unique<MatrixProduct>(queue, size != 0 ? size : 1024);
    }
    return std::make_unique<LargeCopy>(queue, size != 0 ? size : 64, name == "write");
}

}  // namespace vmcg::clload
