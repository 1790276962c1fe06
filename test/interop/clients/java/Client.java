import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Speaks the line protocol of process_test.go. Arguments: servers, topic, group protocol. */
public final class Client {
  private Client() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Thread consumer = new Thread(() -> consume(args[0], args[1], args[2]));
    consumer.setUncaughtExceptionHandler((thread, e) -> {
      e.printStackTrace();
      System.exit(1);
    });
    consumer.start();

    var producers = new HashMap<String, KafkaProducer<String, String>>();
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      List<String> words = List.of(line.split(" "));
      var producer = producers.computeIfAbsent(words.get(0), codec -> new KafkaProducer<>(
          Map.of("bootstrap.servers", args[0], "compression.type", codec),
          new StringSerializer(), new StringSerializer()));
      var acks = new ArrayList<Future<RecordMetadata>>();
      for (String value : words.subList(1, words.size())) {
        acks.add(producer.send(new ProducerRecord<>(args[1], value, value)));
      }
      try {
        for (var ack : acks) {
          ack.get();
        }
        System.out.println("acked");
      } catch (ExecutionException e) {
        System.out.println("failed " + e.getCause());
      }
    }
    System.exit(0);
  }

  private static void consume(String servers, String topic, String protocol) {
    Map<String, Object> settings = Map.of("bootstrap.servers", servers, "group.id", topic, "group.protocol", protocol,
        "auto.offset.reset", "earliest", "auto.commit.interval.ms", 200);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      while (true) {
        consumer.poll(Duration.ofMillis(200)).forEach(record -> System.out.println("read " + record.value()));
      }
    }
  }
}
