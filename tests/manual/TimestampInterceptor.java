package com.example;

import com.alibaba.fastjson.JSON;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** The class that docs/guides/moving-from-flume.md replaces. It copies the JSON field ts to the header timestamp. */
public final class TimestampInterceptor implements Interceptor {
    @Override public Event intercept(Event event) {
        String body = new String(event.getBody(), StandardCharsets.UTF_8);
        event.getHeaders().put("timestamp", JSON.parseObject(body).getString("ts"));
        return event;
    }

    @Override public List<Event> intercept(List<Event> events) {
        events.forEach(this::intercept);
        return events;
    }

    @Override public void initialize() {}
    @Override public void close() {}

    public static final class Builder implements Interceptor.Builder {
        @Override public Interceptor build() { return new TimestampInterceptor(); }
        @Override public void configure(Context context) {}
    }
}
