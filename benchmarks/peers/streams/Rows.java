import static java.nio.charset.StandardCharsets.UTF_8;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;

/** The auction's rows, and their serdes. Input rows are text with tabs between the fields; stored bids are binary. */
final class Rows {
    record Item(String name, long ends) {
        static Item parse(byte[] bytes) {
            String[] fields = new String(bytes, UTF_8).split("\t");
            return new Item(fields[0], Long.parseLong(fields[1]));
        }

        boolean accepts(Bid bid) {
            return bid.at() < ends;
        }
    }

    record Bid(String id, String user, String item, BigDecimal amount, long at) {
        static Bid parse(String id, String text) {
            String[] fields = text.split("\t");
            return new Bid(id, fields[0], fields[1], new BigDecimal(fields[2]), Long.parseLong(fields[3]));
        }
    }

    static final Serde<Item> ITEM = serde(item -> (item.name() + "\t" + item.ends()).getBytes(UTF_8), Item::parse);
    static final Serde<Bid> BID = serde(bid -> encode(List.of(bid)), bytes -> decode(bytes).get(0));
    static final Serde<List<Bid>> BIDS = serde(Rows::encode, Rows::decode);

    private static final int MAX_BID_BYTES = 128;

    static <V> Materialized<String, V, KeyValueStore<Bytes, byte[]>> table(String name, Serde<V> values) {
        return Materialized.<String, V, KeyValueStore<Bytes, byte[]>>as(name)
            .withKeySerde(Serdes.String())
            .withValueSerde(values);
    }

    static List<Bid> with(String item, Bid bid, List<Bid> bids) {
        bids.add(bid);
        return bids;
    }

    static List<Bid> without(String item, Bid bid, List<Bid> bids) {
        bids.remove(bid);
        return bids;
    }

    private static <T> Serde<T> serde(Function<T, byte[]> encode, Function<byte[], T> decode) {
        return Serdes.serdeFrom(
            (topic, value) -> value == null ? null : encode.apply(value),
            (topic, bytes) -> bytes == null ? null : decode.apply(bytes));
    }

    private static byte[] encode(List<Bid> bids) {
        var buffer = ByteBuffer.allocate(MAX_BID_BYTES * bids.size());
        for (Bid bid : bids) {
            putText(buffer, bid.id());
            putText(buffer, bid.user());
            putText(buffer, bid.item());
            buffer.putLong(bid.amount().unscaledValue().longValueExact()).put((byte) bid.amount().scale());
            buffer.putLong(bid.at());
        }
        return Arrays.copyOf(buffer.array(), buffer.position());
    }

    private static List<Bid> decode(byte[] bytes) {
        var bids = new ArrayList<Bid>();
        for (var buffer = ByteBuffer.wrap(bytes); buffer.hasRemaining(); ) {
            String id = text(buffer), user = text(buffer), item = text(buffer);
            bids.add(new Bid(id, user, item, BigDecimal.valueOf(buffer.getLong(), buffer.get()), buffer.getLong()));
        }
        return bids;
    }

    private static void putText(ByteBuffer buffer, String text) {
        byte[] bytes = text.getBytes(UTF_8);
        buffer.put((byte) bytes.length).put(bytes);
    }

    private static String text(ByteBuffer buffer) {
        int length = buffer.get(), start = buffer.position();
        buffer.position(start + length);
        return new String(buffer.array(), start, length, UTF_8);
    }
}
