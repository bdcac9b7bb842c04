package com.alibaba.csp.sentinel.util;

/** Takes the place of Sentinel's clock, so that a trace sets the time. */
public final class TimeUtil {
    public static volatile long now = 1_700_000_040_000L;

    public static long currentTimeMillis() {
        return now;
    }
}
