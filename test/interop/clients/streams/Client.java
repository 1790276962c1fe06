import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;

/**
 * Counts the words of topic "lines" into topic "counts", exactly once. Arguments: servers, state directory, protocol,
 * and under the streams protocol a port to tell the other instances of.
 */
public final class Client {
  private Client() {}

  public static void main(String[] args) {
    var settings = new Properties();
    settings.put("application.id", "word-count");
    settings.put("bootstrap.servers", args[0]);
    settings.put("state.dir", args[1]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.StringSerde.class);
    settings.put("default.value.serde", Serdes.StringSerde.class);
    settings.put("commit.interval.ms", 500);
    // Every count is written, so a word's must go up by one each time.
    settings.put("statestore.cache.max.bytes", 0);
    settings.put("group.protocol", args[2]);
    if (args[2].equals("classic")) {
      // A successor need not wait for the end of this one's session.
      settings.put("group.instance.id", "only");
    } else {
      settings.put("application.server", "127.0.0.1:" + args[3]);
    }

    var builder = new StreamsBuilder();
    builder.<String, String>stream("lines")
        .flatMapValues(line -> List.of(line.split(" ")))
        .groupBy((key, word) -> word)
        .count()
        .toStream()
        .mapValues(count -> count.toString())
        .to("counts");

    var streams = new KafkaStreams(builder.build(), settings);
    streams.setUncaughtExceptionHandler(e -> StreamThreadExceptionResponse.REPLACE_THREAD);
    streams.start();
  }
}
