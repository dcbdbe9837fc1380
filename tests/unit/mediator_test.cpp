// The mediator's pure parts: settings, the grant budget and the fdinfo meter.
#include <gtest/gtest.h>

#include "common/settings.hpp"
#include "dom0-mediator/daemon/grant_budget.hpp"
#include "dom0-mediator/meters/fdinfo.hpp"

namespace vmcg {
namespace {

using namespace std::chrono_literals;

Result<Settings> parse(const std::string& text) {
    return parse_settings(std::span(&text, 1));
}

TEST(Settings, AreReadAsPeopleTypeThem) {
    const Settings settings = must(parse(" Weight = 512 , CAP=50%,memory=2G,device=gpu1,"));
    EXPECT_EQ(settings, (Settings{.weight = 512, .cap = 50, .memory = 2048, .device = "gpu1"}));
    EXPECT_EQ(must(parse_settings(format_settings(settings))), settings);
}

TEST(Settings, NameWhatIsWrong) {
    for (const auto& [text, named] : {std::pair{"weight=0", "weight \"0\""},
                                      {"weight=65536", "65535"},
                                      {"weight=4294967297", "weight"},
                                      {"cap=-1", "cap \"-1\""},
                                      {"cap=1.5", "cap \"1.5\""},
                                      {"wieght=1", "wieght"},
                                      {"512", "KEY=VALUE"},
                                      {"device=a\x1b[2J", "\\x1b"}}) {
        const auto parsed = parse(text);
        ASSERT_FALSE(parsed) << text;
        EXPECT_NE(parsed.error().message.find(named), std::string::npos) << parsed.error().message;
    }
}

TEST(GrantBudget, WindowsShrinkSoThatAtLeast64Fit) {
    GrantBudget budget(256U << 20);
    std::vector<uint32_t> windows;
    while (const auto window = budget.next_window()) {
        budget.take(windows.emplace_back(*window));
    }
    EXPECT_GE(windows.size(), 64U);
    EXPECT_EQ(windows.front(), 16U << 20);
    EXPECT_EQ(windows.back(), 1U << 20);
    EXPECT_LE(budget.used_bytes(), budget.total_bytes());
    for (const uint32_t window : windows) {
        budget.give_back(window);
    }
    EXPECT_EQ(budget.used_bytes(), 0U);
}

TEST(Fdinfo, GivesNothingForADriverWithoutCounters) {
    EXPECT_EQ(FdinfoUsage().update("pos:\t0\ndrm-driver:\tnouveau\ndrm-memory-vram:\t4 KiB\n", 0s),
              std::nullopt);
}

TEST(Fdinfo, AddsEnginesByCapacityAndLeavesVideoOut) {
    EXPECT_EQ(FdinfoUsage().update("drm-engine-render:\t1000 ns\ndrm-engine-compute: 800 ns\n"
                                   "drm-engine-capacity-compute:\t4\ndrm-engine-video:\t9999 ns\n",
                                   0s),
              1200ns);
}

TEST(Fdinfo, WaitsForACounterThatStepsBack) {
    FdinfoUsage usage;
    usage.update("drm-engine-gfx:\t500 ns\n", 0s);
    EXPECT_EQ(usage.update("drm-engine-gfx:\t400 ns\n", 1s), 500ns);
    EXPECT_EQ(usage.update("drm-engine-gfx:\t600 ns\n", 2s), 600ns);
}

TEST(Fdinfo, TurnsCyclesIntoTime) {
    FdinfoUsage usage;
    EXPECT_EQ(usage.update("drm-cycles-rcs:\t0\ndrm-total-cycles-rcs:\t1000\n", 1s), 0s);
    EXPECT_EQ(usage.update("drm-cycles-rcs:\t250\ndrm-total-cycles-rcs:\t2000\n", 2s), 250ms);
    EXPECT_EQ(usage.update("drm-cycles-rcs:\t0\ndrm-total-cycles-rcs:\t10\n", 3s), 250ms) << "after a reset";
    EXPECT_EQ(usage.update("drm-cycles-rcs:\t100\ndrm-total-cycles-rcs:\t1010\n", 4s), 350ms);
}

}  // namespace
}  // namespace vmcg
